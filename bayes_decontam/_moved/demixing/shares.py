from bayes_decontam.problems.demixing.shares import draw_shares

__all__ = ["draw_shares"]
