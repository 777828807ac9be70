"""cleanlab's main job."""

import sys

import numpy as np
from cleanlab.filter import find_label_issues

if __name__ == "__main__":
    find_label_issues(*np.load(sys.argv[1]).values())
