"""What annotation tools and evaluation harnesses write. Each has a file, and a `Tool`."""

from bayes_decontam.inputs.spelling import name_key
from bayes_decontam.tables.exports import (
    alpaca_eval,
    argilla,
    doccano,
    inspect_ai,
    label_studio,
    lm_eval,
    mt_bench,
    mturk,
    prodigy,
    promptfoo,
    sagemaker,
    tokens,
)
from bayes_decontam.tables.table import Table

# The first that recognises a table has it, so the loosest test comes last.
TOOLS = (
    *(lm_eval.TOOL, inspect_ai.TOOL, promptfoo.TOOL, mt_bench.TOOL, alpaca_eval.TOOL),
    *(argilla.TOOL, tokens.TOOL, mturk.TOOL, label_studio.TOOL, prodigy.TOOL, sagemaker.TOOL),
    doccano.TOOL,
)


def recognised(table: Table, label: str | None) -> Table:
    """The table as the tool that exported it means it, if any did."""
    table = mturk.unpacked(table, label)
    if label is not None and label not in table.names:
        label = next((name for name in table.names if name_key(name) == name_key(label)), None)
    return next(filter(None, (tool.recognise(table, label) for tool in TOOLS)), table)
