"""What a digest can quote: the cut part's text, by the file, command or speaker it came from."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from ropewalk import actions
from ropewalk.compression.files import File, known_files, only_reads
from ropewalk.compression.lines import GAP, PIECE, quotable
from ropewalk.compression.record import DIGEST_TOOL, TYPED, Entry, Record
from ropewalk.events import FRAME_CLOSE, FRAME_OPEN, WRITES, Action, strings

HEADING = "§ "
STATE = "Working state"
Source = Literal["person", "reply", "thinking", "notice", "call", "file", "digest"]

_TITLE_LENGTH, _PROMPT_START = 240, 32
_SPEAKERS: dict[str, tuple[Source, str]] = {
    "reply": ("reply", "You said"),
    "thinking": ("thinking", "You thought"),
    "summary": ("reply", "Summary of still earlier work"),
    "notice": ("notice", "The client added"),
    "result": ("call", "Tool output"),
    **dict.fromkeys(TYPED, ("person", "From a longer message of the user's")),
}


@dataclass(eq=False)
class Section:
    source: Source
    title: str
    lines: list[str]
    entry: Entry
    output: int = 0  # For a call, the lines from here on are its output, not its arguments.
    file: File | None = None
    ref: str = ""
    line: int = 0  # For a file, the number that its first line had; 0 when unknown.
    shown: bool = False  # The request holds it anyway.
    after: str = ""  # How the prompt before it starts, unless that is the first.


def sections(record: Record, wanted: Sequence[Entry]) -> list[Section]:
    """The text of the wanted entries in their order, and then that of the files."""
    found: list[Section] = []
    for entry in wanted:
        event = entry.event
        if event.tool == DIGEST_TOOL:
            digest = record.history.part(entry.result).text if entry.result else event.text
            found += _of_digest(digest, entry)
        elif event.kind == "call":
            if not _only_ticks_off(entry):
                found.append(_of_call(entry))
        elif event.kind in _SPEAKERS and (lines := _lines(_without_refrains(event.text))):
            source, title = _SPEAKERS[event.kind]
            found.append(Section(source, title, lines, entry, ref=event.ref))
    prompts = [entry for entry in record.entries if entry.event.kind in TYPED][1:]
    for section in found:
        if nth := bisect_left(prompts, section.entry.at, key=lambda prompt: prompt.at):
            words = " ".join(prompts[nth - 1].event.text[:200].split())
            section.after = words if len(words) <= _PROMPT_START else words[:_PROMPT_START] + GAP
    gone = {entry.event.id for entry in wanted}
    for file in sorted(known_files(record.entries), key=lambda file: file.touched):
        for stretch in sorted(file.stretches, key=lambda one: one.line or math.inf):
            lines, ref = quotable(stretch.text.split("\n")), stretch.entry.event.ref
            title = f"Parts of {file.path}"
            shown = stretch.entry.event.id not in gone
            found.append(
                Section("file", title, lines, stretch.entry, 0, file, ref, stretch.line, shown)
            )
    return [section for section in found if section.title]


def _only_ticks_off(entry: Entry) -> bool:
    """Whether a call only changes a todo's status, which the working state shows."""
    todos = [todo for action in entry.actions for todo in action.todos]
    return bool(todos) and not any(todo.text for todo in todos)


def _of_call(entry: Entry) -> Section:
    event = entry.event
    commands = [action.command for action in entry.actions if action.verb == "shell"]
    changes = [action for action in entry.actions if action.verb in WRITES]
    output = "" if only_reads(event, entry.actions) else actions.printed(event.output or "")
    if commands:
        title, *given = _lines("$ " + "\n$ ".join(commands))
        if changes and not event.failed and not any(one.verb == "read" for one in entry.actions):
            written = {line.strip() for one in changes for line in one.text.split("\n")}
            given = [line if line not in written else "" for line in given]
    elif changes and all(change.path for change in changes):
        title, given = f"{event.tool} {' '.join(dict.fromkeys(one.path for one in changes))}", []
        output = output if event.failed else ""
        if not event.failed and (given := _removed(changes)):
            title += ", which removed"
    else:
        title, given = event.tool, []
        for text in strings(event.input):
            if "\n" not in text and len(title) + len(text) < _TITLE_LENGTH and not given:
                title = f"{title} {text}"
            else:
                given += _lines(text)
    title = " ".join(title.split("\n")) + " (failed)" * event.failed
    return Section("call", title, given + _lines(output), entry, len(given), ref=event.ref)


def _removed(changes: Sequence[Action]) -> list[str]:
    """The lines that edits took out. What they put in is in the file's own section."""
    written = {line for change in changes for line in _lines(change.text)}
    return [line for change in changes for line in _lines(change.old) if line not in written]


def _of_digest(digest: str, entry: Entry) -> Iterator[Section]:
    """An earlier digest, whose originals are gone: its quotes compete again, and do not nest."""
    body = digest.removeprefix(FRAME_OPEN).removesuffix(FRAME_CLOSE)
    for part in body.split(f"\n{HEADING}")[1:]:
        title, *lines = part.rstrip("\n").split("\n")
        if title != STATE:
            yield Section("digest", title, ["" if line == GAP else line for line in lines], entry)


def _without_refrains(text: str) -> str:
    """A line that mostly repeats itself becomes its different sentences, a line each."""
    lines = text.split("\n")
    for at, line in enumerate(lines):
        if len(line) > PIECE:
            said = line.strip().replace(". ", ".\n").split("\n")
            if 2 * len(different := dict.fromkeys(said)) < len(said):
                lines[at] = "\n".join(different)
    return "\n".join(lines)


def _lines(text: str) -> list[str]:
    """Without indentation or empty lines."""
    return quotable(list(filter(None, map(str.strip, text.split("\n")))))
