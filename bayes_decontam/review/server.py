"""A review in a browser on this machine, for whoever has the token."""

import logging
import secrets
import socket
from typing import Any

import flask
from waitress.server import create_server

from bayes_decontam._base.verdicts import InputError
from bayes_decontam.review.session import Session

_HOST = "127.0.0.1"
_POLICY = (
    "default-src 'none'; script-src 'self' 'nonce-{}'; style-src 'self'; connect-src 'self'; "
    "img-src data:; media-src data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
)


def create_app(session: Session, token: str) -> flask.Flask:
    """The page, its two files, and one address for messages."""
    app, nonce = flask.Flask(__name__), secrets.token_urlsafe()
    app.config.update(TRUSTED_HOSTS=[_HOST, "localhost"], MAX_CONTENT_LENGTH=1_000_000)

    @app.before_request
    def admit() -> None:
        request = flask.request
        if request.origin not in (None, f"http://{request.host}"):
            flask.abort(403, "Other pages may not use this review.")
        if not secrets.compare_digest(request.args.get("token", "").encode(), token.encode()):
            flask.abort(403, "Open the address that the command printed, with its token.")

    @app.after_request
    def confine(response: flask.Response) -> flask.Response:
        response.headers["Content-Security-Policy"] = _POLICY.format(nonce)
        response.headers["Referrer-Policy"] = "same-origin"
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Cache-Control"] = "no-store"
        return response

    @app.get("/")
    def page() -> str:
        return flask.render_template("page.html", token=token, nonce=nonce)

    @app.post("/message")
    def message() -> dict[str, Any]:
        if not isinstance(body := flask.request.get_json(), dict):
            flask.abort(400, "A message is a JSON object.")
        return session.handle(body)

    return app


def listen(session: Session, port: int) -> tuple[Any, str]:
    """A server that listens, and is yet to `run`; and its address. Port 0 is any free one."""
    try:
        listener = socket.create_server((_HOST, port))
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot listen on port {port}: {error}. Pass another --port, or leave it out."
        ) from error
    token = secrets.token_urlsafe(24)
    # It warns whenever a request waits for a thread.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    server = create_server(create_app(session, token), sockets=[listener])
    return server, f"http://{_HOST}:{listener.getsockname()[1]}/?token={token}"
