"""The dataclasses that a file may hold. Loading builds these and no others.

A file names each by its class name and keeps its fields by theirs. So a new type costs a line
here, and a new field nothing, if it has a default for the files that lack it. To rename or remove
either, raise `files.FORMAT_VERSION` and migrate.
"""

from bayes_decontam._base.verdicts import Verdict
from bayes_decontam.cells.calibration import Calibration
from bayes_decontam.cells.ladders import Cells
from bayes_decontam.cells.ranking import Ranking
from bayes_decontam.data import Data, Rows
from bayes_decontam.data.sample import SampleIndex
from bayes_decontam.demixing.results import Demixing, Topics
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.votes import Votes
from bayes_decontam.model.assumptions import Assumptions
from bayes_decontam.results.crowd import CrowdFit
from bayes_decontam.results.fit import Fit
from bayes_decontam.results.partial import PartialFit
from bayes_decontam.sampling.inference import Sampling
from bayes_decontam.signal.result import SignalFraction
from bayes_decontam.tags.result import TagFit

TYPES: tuple[type, ...] = (
    Fit,
    CrowdFit,
    PartialFit,
    TagFit,
    Demixing,
    Topics,
    SignalFraction,
    # Their parts.
    Assumptions,
    Calibration,
    Cells,
    Data,
    Ranking,
    RowIndex,
    Rows,
    SampleIndex,
    Sampling,
    Verdict,
    Votes,
)

# Cached properties that are saved, since a later release might compute them otherwise.
CACHED: dict[type, tuple[str, ...]] = {Data: ("point_estimate",)}
