"""What a tracker holds."""

from typing import Literal, NamedTuple
from zlib import crc32

_SPACE = b" \t\r\n"
_WEIGHTS = [bytes(crc32(bytes((byte,))) >> shift & 255 for byte in range(256)) for shift in (0, 8)]


class Said(NamedTuple):
    """Quoted words, and the event that they come from."""

    text: str
    ref: str = ""
    status: str = ""  # A request's is open or answered; an instruction's, standing or passing.


class File(NamedTuple):
    """A file that the agent read or changed."""

    path: str
    change: Literal["", "created", "modified", "deleted"] = ""
    ref: str = ""  # The last call that touched it.
    time: float = 0.0
    change_ref: str = ""  # The last call that changed it.
    todo: str = ""  # The todo that was in progress then.
    read: bool = False
    hash: str = ""  # Of the text last seen or written whole; empty if unknown, or edited since.
    span: tuple[int, int] | None = None  # The first line and the count of lines; None for all.
    weight: int | None = None  # Of the whole file with the agent's edits applied, if known.
    written: str = ""  # Lines that the agent put in it, newest first.


class Command(NamedTuple):
    """A command line that does more than look around, as it last ran."""

    line: str
    ref: str = ""
    failed: bool = False
    error: str = ""  # The line of its output that says most about the failure.
    job: str = ""  # What it runs, whichever files and values it was given.
    runs: int = 1
    call: int = 0  # How many calls the agent had made by then.


def hash_of(text: str) -> str:
    """A text's hash, whatever its line endings."""
    lines = text.removeprefix("\ufeff").replace("\r\n", "\n").rstrip("\n")
    return f"{crc32(lines.encode('utf-8', 'replace')):08x}"


def weight_of(text: str) -> int:
    """A checksum that adds up, so an edit can be applied to it without keeping the file's text."""
    data = text.removeprefix("\ufeff").encode("utf-8", "replace").translate(None, _SPACE)
    low, high = (sum(data.translate(table)) for table in _WEIGHTS)
    return (high << 24) + low
