from bayes_decontam._base.verdicts import Checks, DecontaminationWarning, InputError, Verdict

__all__ = ["Checks", "DecontaminationWarning", "InputError", "Verdict"]
