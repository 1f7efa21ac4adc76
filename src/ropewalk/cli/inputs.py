"""The argument that is a file, standard input or a session's id."""

import os
import sys

from ropewalk.errors import InputError

_MOST_BYTES = 256 << 20


def file_named(what: str) -> tuple[bytes, str] | None:
    """The bytes of a file, a pipe or `-`, and what to call them. None if it may be a session."""
    if what == "-":
        data, name = sys.stdin.buffer.read(_MOST_BYTES + 1), "standard input"
    elif os.path.isdir(what):
        raise InputError(f"{what} is a folder; name one file")
    elif os.path.exists(what):
        with open(what, "rb") as file:
            data, name = file.read(_MOST_BYTES + 1), what
    elif os.sep in what or what.endswith((".json", ".jsonl")):
        raise InputError(f"there is no file named {what}")
    else:
        return None
    if len(data) > _MOST_BYTES:
        raise InputError(f"{name} is over 256 MiB; index it, and name its session instead")
    return data, name
