"""Run every trial, or those that are named. Exits 1 if one fails. Linux only."""

import argparse
import contextlib
import inspect
import os
import sys
import time
import traceback
from importlib import import_module

from benchmarks.harness import scratch
from trials import ROOT
from trials.rig import UnavailableError


def trials():
    """Each public function of these modules is one, and takes `quick`."""
    for topic in ("kills", "disks", "damage", "limits", "sizes", "fuzzing"):
        module = import_module(f"trials.{topic}")
        for name, value in vars(module).items():
            if inspect.isfunction(value) and value.__module__ == module.__name__ and name[0] != "_":
                yield f"{topic}.{name}", value


def main():
    parser = argparse.ArgumentParser("python -m trials", description=__doc__)
    parser.add_argument("names", nargs="*", help="such as kills, or kills.proxy")
    parser.add_argument("--quick", action="store_true", help="small runs, and no fuzzing")
    args = parser.parse_args()
    chosen = [trial for trial in trials() if trial[0].startswith(tuple(args.names) or "")]
    failed = not chosen
    for name, trial in chosen:
        started = time.monotonic()
        try:
            with scratch() as folder, contextlib.chdir(folder):
                os.environ["PYTHONPATH"] = str(ROOT)
                outcome = f"ok: {trial(args.quick)}"
        except UnavailableError as reason:
            outcome = f"skipped: {reason}"
        except Exception:
            failed, outcome = True, f"FAILED\n{traceback.format_exc()}"
        print(f"{name:<26}{time.monotonic() - started:5.0f} s  {outcome}", flush=True)
    return failed


if __name__ == "__main__":
    sys.exit(main())
