"""Tries to break ropewalk, on scratch files and loopback servers. Run `python -m trials`."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
POSTGRES = os.environ.get("ROPEWALK_POSTGRES")
sys.path.append(str(ROOT / "tests"))  # For its made-up data and its servers.
os.environ.setdefault("ROPEWALK_SHARED", ".")  # The benchmarks' harness asks; no trial reads it.
