from bayes_decontam.problems.demixing.topics import Topics, topics

__all__ = ["Topics", "topics"]
