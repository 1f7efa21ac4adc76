"""Measurements of ropewalk, beside its peers where they can be installed."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # For its made-up data and its servers.
