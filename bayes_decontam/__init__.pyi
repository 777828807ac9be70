from . import algebra, blocks, plots
from .api import decontaminate, sample
from .classifier.estimator import DecontaminatedClassifier
from .classifier.scoring import decontaminated_scorer
from .crowds import decontaminate_crowd
from .data import Data
from .demixing.samples import demix
from .demixing.topics import topics
from .fit import Fit, load
from .inputs.scores import ParquetScores
from .mixture_proportion import estimate_kappa
from .model import build_model
from .partial import decontaminate_partial
from .preparation import prepare
from .priors import Prior
from .pulses import simulate_pulses
from .quick_estimate import estimate_pi
from .report import write_report
from .simulation import plant_flips, simulate
from .verdicts import DecontaminationWarning, InputError

__all__ = [
    "Data",
    "DecontaminatedClassifier",
    "DecontaminationWarning",
    "Fit",
    "InputError",
    "ParquetScores",
    "Prior",
    "algebra",
    "blocks",
    "build_model",
    "decontaminate",
    "decontaminate_crowd",
    "decontaminate_partial",
    "decontaminated_scorer",
    "demix",
    "estimate_kappa",
    "estimate_pi",
    "load",
    "plant_flips",
    "plots",
    "prepare",
    "sample",
    "simulate",
    "simulate_pulses",
    "topics",
    "write_report",
]
