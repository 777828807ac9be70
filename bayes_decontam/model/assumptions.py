"""The options of a fit, checked and resolved against the data."""

import json
import zlib
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pandas.api.types import is_list_like

from bayes_decontam._base.arrays import BoolArray, FloatArray
from bayes_decontam._base.limits import FULL_MODEL_CLASSES, MANY_CLASSES, check_matrix
from bayes_decontam._base.verdicts import InputError, Verdict, listing, require_one_of
from bayes_decontam.data import UNVERIFIED, Data, Rows
from bayes_decontam.estimate.recoverability import rejects_recoverability
from bayes_decontam.inputs.labels import class_position
from bayes_decontam.model.priors import Prior

type Support = Literal["auto", "recoverable", "invertible"]
type Noise = Literal["auto", "class-conditional", "hard-cases"]
type NoiseModel = Literal["class-conditional", "hard-cases"]

RECORD = "assumptions"
"""The name of the ``pm.Data`` in which a model carries `Assumptions.as_record`."""

ASSUMPTIONS = {
    "class-conditional": "the chance of a wrong label depends on the true class alone",
    "hard-cases": "labels may go wrong more often on the rows that are hard to classify",
}


def check_options(support: Any, noise: Any, prior: Any) -> None:
    """Refuse a misspelt option, before any time is spent on scoring."""
    require_one_of("support", support, ("auto", "recoverable", "invertible"))
    require_one_of("noise", noise, ("auto", *ASSUMPTIONS))
    if not isinstance(prior, Prior | None):
        raise InputError(f"prior must be a bayes_decontam.Prior, not {type(prior).__name__}.")


@dataclass(frozen=True, eq=False)
class Assumptions:
    """All that defines the model besides the data.

    Attributes
    ----------
    support : {"recoverable", "invertible", "custom"}
        Where the prior on Π lies; "custom" for a model written by the user.
    support_verdict : Verdict
        Why.
    noise : {"auto", "class-conditional", "hard-cases"}
        As asked for. "auto" is "hard-cases".
    pure : array of shape (given,)
    beliefs : array of shape (given, true, 2)
        See `Prior.intervals`.
    structure : {"general", "common-background"}
    """

    support: str
    support_verdict: Verdict
    noise: Noise
    pure: BoolArray
    beliefs: FloatArray
    structure: str

    @classmethod
    def resolve(
        cls,
        data: Data,
        *,
        support: Support = "auto",
        noise: Noise = "auto",
        pure: Any = None,
        prior: Prior | None = None,
    ) -> Self:
        """Check the user's options, and settle ``support="auto"``."""
        check_options(support, noise, prior)
        if noise == "class-conditional" and not data.scored:
            raise InputError(
                "noise='class-conditional' needs features or scores. Leave noise out; for voters "
                "that err independently of each other, use decontaminate_crowd."
            )
        prior = prior or Prior()
        is_pure = np.zeros(len(data.classes), dtype=bool)
        for label in [] if pure is None else pure if is_list_like(pure) else [pure]:
            is_pure[class_position(label, data.classes, "pure")] = True
        beliefs = prior.intervals(data.classes)
        if (both := is_pure & ~np.isnan(beliefs).all(axis=(1, 2))).any():
            raise InputError(
                f"{listing(data.classes[both])} is pure, and yet the prior has a belief about "
                "its contamination. Keep one of the two."
            )
        if prior.structure == "common-background":
            if support == "invertible":
                raise InputError("A common background is always recoverable. Leave support out.")
            support = "recoverable"
        used, verdict = _choose_support(data, support)
        assumptions = cls(used, verdict, noise, is_pure, beliefs, prior.structure)
        assumptions.check_verified(data)
        return assumptions

    def needs_full_model(self, data: Data) -> str | None:
        """What was asked for that only the model with all of Π can give, if anything."""
        class_conditional = self.noise_for(data) == "class-conditional"
        believed = ~np.isnan(self.beliefs[..., 0])
        asked = {
            "A common background": self.structure != "general",
            "support='recoverable'": self.support == "recoverable",
            "With scores, pure": data.shortlisted and data.scored and self.pure.any(),
            "A prior belief": data.shortlisted and believed.any(),
            "A belief off Π's diagonal": believed.sum() > believed.trace(),
            "noise='class-conditional' with verified rows": class_conditional and data.n_verified,
        }
        return next((name for name, wanted in asked.items() if wanted), None)

    def takes_shortcut(self, data: Data) -> bool:
        """Whether the model for many classes is sampled, in place of that with all of Π."""
        # It has no background to report.
        if self.structure != "general":
            return False
        most = FULL_MODEL_CLASSES if self.needs_full_model(data) else MANY_CLASSES
        return len(data.classes) > most

    def as_record(self) -> NDArray[np.int32]:
        """As numbers, which PyMC keeps through every copy of a model and hands on to its draws."""
        text = json.dumps(asdict(self), default=np.ndarray.tolist)
        return np.frombuffer(zlib.compress(text.encode()), np.uint8).astype(np.int32)

    @classmethod
    def from_record(cls, record: ArrayLike) -> Self | None:
        """The inverse of `as_record`, or None for other numbers."""
        try:
            fields = json.loads(zlib.decompress(np.asarray(record).astype(np.uint8).tobytes()))
        except zlib.error:
            return None
        fields = {k: np.array(v) if isinstance(v, list) else v for k, v in fields.items()}
        return cls(support_verdict=Verdict(**fields.pop("support_verdict")), **fields)

    def noise_for(self, data: Data) -> NoiseModel:
        """The noise model that is used for these data."""
        if data.rows.crowd is not None:
            # Weak labels have another first stage, which the truth model takes as its prior.
            return "hard-cases"
        # Without usable scores the PyMC model has no likelihood for verified rows to join.
        usable = data.informative if data.n_verified else data.scored
        return "class-conditional" if self.noise == "class-conditional" and usable else "hard-cases"

    def check_verified(self, data: Data) -> None:
        """Refuse verified rows that contradict `pure`, or the class-conditional model."""
        if needed := self.needs_full_model(data):
            check_matrix(len(data.classes), needed, "Fit without it.")
        if "by true class" in data.marks and self.noise_for(data) == "class-conditional":
            raise InputError(
                "noise='class-conditional' takes verified rows to be picked by what the fit saw, "
                "and not by their true class. Leave noise out."
            )
        if data.checkers is not None and self.noise_for(data) == "class-conditional":
            raise InputError(
                "noise='class-conditional' takes verified rows to be right, and some have several "
                "checkers' answers. Leave noise out, or settle on one answer for each row."
            )
        if data.new_classes and self.noise_for(data) == "class-conditional":
            raise InputError(
                f"The verified rows hold {listing(data.new_classes)}, which no row was given as "
                "its label, and noise='class-conditional' has one true class for each label. "
                f"Leave noise out, or use the names of the classes: {listing(data.classes, 20)}."
            )
        if data.rows.candidates is not None:
            _check_candidates(data.rows, data.rows.candidates)
        if not self.pure.any():
            return
        given, verified = data.rows.given, data.rows.verified
        clash = self.pure[given] & (verified != UNVERIFIED) & (verified != given)
        if clash.any():
            raise InputError(
                f"The verified rows {listing(data.rows.index.labelled_names[clash])} are wrong, "
                f"but their label ({listing(data.classes[np.unique(given[clash])])}) is listed "
                "in pure. Correct those rows, or take the label out of pure."
            )


def _check_candidates(rows: Rows, candidates: BoolArray) -> None:
    at = np.flatnonzero(rows.verified != UNVERIFIED)
    own = rows.verified[at, None] == np.arange(candidates.shape[1])
    if len(outside := at[~(own & candidates[at]).any(axis=1)]):
        raise InputError(
            f"The verified class of the rows {listing(rows.index.labelled_names[outside])} is not "
            "among their candidates. Correct those rows, or widen their sets and fit again."
        )


def _choose_support(data: Data, asked: Support) -> tuple[str, Verdict]:
    name = "recoverability"
    if not data.scored:
        return "invertible", Verdict(name, "pass", "Without scores, Π may be any matrix.")
    if asked == "auto" and len(data.classes) > MANY_CLASSES:
        message = (
            f"With more than {MANY_CLASSES} classes the test of recoverability has little power, "
            "and sparse noise is seldom recoverable, so Π may be any invertible matrix."
        )
        return "invertible", Verdict(name, "note", message)
    if not rejects_recoverability(data.effective_counts):
        if asked == "invertible":
            return asked, Verdict(name, "pass", "Π may be any invertible matrix, as asked.")
        message = "The data do not reject that Π is recoverable, so the prior lies on that set."
        return "recoverable", Verdict(name, "pass", message)
    found = "The data reject that Π is recoverable, as they do for flips between pairs of classes"
    if asked == "recoverable":
        remedy = "Use support='invertible' or 'auto', with the general prior."
        return asked, Verdict(name, "fail", f"{found}, yet the prior insists on it.", remedy)
    message = (
        f"{found}, so Π may be any invertible matrix, its classes ordered to maximise the trace."
    )
    return "invertible", Verdict(name, "note", message)
