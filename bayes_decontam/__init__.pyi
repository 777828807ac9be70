from . import algebra, blocks, plots
from ._base.verdicts import DecontaminationWarning, InputError
from .classifier.estimator import DecontaminatedClassifier
from .classifier.scoring import decontaminated_scorer
from .data.preparation import prepare
from .data.records import Data
from .demixing.samples import demix
from .demixing.topics import topics
from .inputs.scores import ParquetScores
from .model.label_noise import build_model
from .model.priors import Prior
from .problems.crowds import decontaminate_crowd
from .problems.label_noise import decontaminate
from .problems.mixture_proportion import estimate_kappa
from .problems.own_models import from_idata, sample
from .problems.partial import decontaminate_partial
from .problems.quick_estimate import estimate_pi
from .report import write_report
from .results.fit import Fit
from .results.result import load
from .signal import signal_fraction
from .simulation import plant_flips, simulate, simulate_pulses
from .tags.fit import decontaminate_tags
from .truth.design import Effect, Entries, Weight

__version__: str

__all__ = [
    "Data",
    "DecontaminatedClassifier",
    "DecontaminationWarning",
    "Effect",
    "Entries",
    "Fit",
    "InputError",
    "ParquetScores",
    "Prior",
    "Weight",
    "algebra",
    "blocks",
    "build_model",
    "decontaminate",
    "decontaminate_crowd",
    "decontaminate_partial",
    "decontaminate_tags",
    "decontaminated_scorer",
    "demix",
    "estimate_kappa",
    "estimate_pi",
    "from_idata",
    "load",
    "plant_flips",
    "plots",
    "prepare",
    "sample",
    "signal_fraction",
    "simulate",
    "simulate_pulses",
    "topics",
    "write_report",
]
