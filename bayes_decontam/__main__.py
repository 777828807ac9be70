"""``python -m bayes_decontam`` is the ``bayes-decontam`` command."""

import sys

from bayes_decontam.cli import main

if __name__ == "__main__":
    sys.exit(main())
