"""promptfoo's results, in which a system is a provider with a prompt."""

from collections.abc import Sequence

from bayes_decontam.tables.exports import harness
from bayes_decontam.tables.exports.tool import Row, Tool

_NAME = "promptfoo"
_ERROR = 2  # the `failureReason` that is no failed assertion
_LONGEST_LABEL = 40


def _is_log(record: Row) -> bool:
    inner = record.get("results")
    nested = isinstance(inner, dict) and isinstance(inner.get("results"), list)
    return nested or {"testIdx", "promptIdx", "provider", "success"} <= set(record)


def _unnest(records: Sequence[Row]) -> tuple[list[Row], list[str]]:
    results = [r for each in records for r in each.get("results", {"results": [each]})["results"]]
    # They are written as they finish, and repeats are named by their order.
    results.sort(key=lambda result: (result["testIdx"], result["promptIdx"]))
    prompts = [_prompt(result) for result in results]
    several = len(set(prompts)) > 1
    rows = [_row(r, f" with {p}" * several) for r, p in zip(results, prompts, strict=True)]
    named = dict.fromkeys(name for row in rows for name in row if name.startswith("namedScores."))
    return rows, ["success", "score", *named]


def _prompt(result: Row) -> str:
    """A prompt with no label has its whole template for one."""
    label = " ".join((result.get("prompt") or {}).get("label", "").split())
    return label if len(label) <= _LONGEST_LABEL else f"{label[:24]}… {harness.digest(label)[:6]}"


def _row(result: Row, prompt: str) -> Row:
    provider, response = result["provider"], result.get("response") or {}
    test, grading = result.get("testCase") or {}, result.get("gradingResult") or {}
    given = {
        k: v for k, v in (test.get("vars") or result.get("vars") or {}).items() if k[:1] != "_"
    }
    about = [test.get("description"), given]
    # Older versions give no reason, but grade no answer that they did not get.
    broke = (
        result.get("failureReason", _ERROR * bool(result.get("error") and not grading)) == _ERROR
    )
    lost = response.get("error") or (broke and response.get("output") is None)
    parts = [grading, *(grading.get("componentResults") or ())]
    broke |= any((part.get("metadata") or {}).get("graderError") for part in parts)
    scores = {"success": "pass" if result["success"] else "fail", "score": result.get("score")}
    scores |= {f"namedScores.{k}": v for k, v in (result.get("namedScores") or {}).items()}
    return {
        harness.HARNESS: _NAME,
        harness.SYSTEM: (provider.get("label") or provider["id"]) + prompt,
        harness.QUESTION: f"test {harness.digest(about) if any(about) else result['testIdx']}",
        "description": test.get("description"),
        "input": (result.get("prompt") or {}).get("raw") or harness.written(given or None),
        "output": harness.written(response.get("output")),
        "reason": grading.get("reason"),
        harness.NO_ANSWER: harness.written(result.get("error") or harness.FAILED) if lost else "",
        **{f"vars.{name}": harness.written(value) for name, value in given.items()},
    } | (dict.fromkeys(scores) if broke else scores)


TOOL = Tool(harness.unnested, _is_log, _unnest)
