"""atheris on the readers and on the wire parsers, seeded with made-up data."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from trials.rig import UnavailableError

_SECONDS = 600


def readers(quick):
    return _fuzzed("readers", quick)


def wire(quick):
    return _fuzzed("wire", quick)


def _fuzzed(target, quick):
    if quick or not find_spec("atheris"):
        raise UnavailableError("it takes ten minutes" if quick else "atheris is not installed")
    command = ["nice", sys.executable, "-m", "trials.fuzzer", target, Path.home(), str(_SECONDS)]
    said = subprocess.run(command, capture_output=True, text=True, errors="replace").stderr
    faults = [path.read_text(errors="replace") for path in (Path.home() / "faults").iterdir()]
    done = re.search(r"Done (\d+) runs", said)
    assert done and not faults, "\n".join(faults) or said[-2000:]
    return f"{int(done[1]):,} inputs"
