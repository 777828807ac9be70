"""Released import paths whose modules have moved. Each file only forwards.

This folder is on the package's ``__path__``, so ``_moved/fit.py`` is ``bayes_decontam.fit``.
"""
