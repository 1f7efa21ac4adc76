"""Asks git about one repository."""

import os

# A hook can inherit these, which would aim git at another repository.
_AIMING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")


def ask(folder: str, *words: str, given: str = "", seconds: float | None = None) -> str:
    """What git prints; empty if it fails. Raises OSError if it is missing, or out of time."""
    import subprocess

    try:
        done = subprocess.run(
            ["git", "-C", folder, "--no-optional-locks", "-c", "core.quotePath=false", *words],
            input=given.encode(),
            capture_output=True,
            env={name: value for name, value in os.environ.items() if name not in _AIMING},
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError(f"git {words[0]} took over {seconds} seconds") from None
    return done.stdout.decode("utf-8", "replace")
