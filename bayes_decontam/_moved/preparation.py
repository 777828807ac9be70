from bayes_decontam.data.preparation import prepare

__all__ = ["prepare"]
