"""Find the secrets in a text: one pass for all the rules' literals, then a look at each."""

from collections.abc import Iterable

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

from ropewalk.redact import blocks, carriers, named, vendors
from ropewalk.redact.rule import Secret

_RULES = vendors.rules() | blocks.rules() | named.rules() | carriers.rules()
# Common words that hold a literal. By starting first, they hide it.
_DECOYS = ["task-", "Task-", "disk-", "risk-", "mask-"]
_LOOKS = dict(enumerate(_RULES.values(), len(_DECOYS)))
# JSON may spell any character as an escape, and so hide a literal from a search of raw bytes.
_ESCAPES = ["\\/", *(f"\\u00{digit}" for digit in "234567")]
_NEAR = 8
_LARGE = 50_000
_automata: dict[bool, BytesAhoCorasick] = {}


def literals(data: bytes) -> list[tuple[int, int, int]]:
    """The number, start and end of each literal or escape in `data`."""
    found = _automaton(len(data)).find_matches_as_indexes(data)
    return [literal for literal in found if literal[0] >= len(_DECOYS)]


def secrets(text: str, known: Iterable[Secret] = ()) -> list[Secret]:
    """In order and not overlapping, together with those `known` from outside the text."""
    found: list[Secret] = []
    done = 0
    # One byte a character keeps the offsets.
    for number, start, end in literals(text.encode("ascii", "replace")):
        if start >= done and number in _LOOKS:
            found += _LOOKS[number](text, start, end)
            # A look may skip ahead to its secret, past literals that still need their own.
            if found and found[-1][0] <= end + _NEAR:
                done = found[-1][1]
    return _merged([*known, *found])


def _merged(found: list[Secret]) -> list[Secret]:
    merged: list[Secret] = []
    for start, end, kind in sorted(found, key=lambda secret: secret[0]):
        if merged and start < merged[-1][1]:
            start, last_end, kind = merged.pop()
            end = max(end, last_end)
        merged.append((start, end, kind))
    return merged


def replaced(text: str, found: Iterable[Secret], keep_lines: bool = False) -> str:
    """`text` with a marker in place of each secret."""
    parts = []
    done = 0
    for start, end, kind in found:
        parts += [text[done:start], f"[REDACTED:{kind}]"]
        if keep_lines:
            parts.append("\n" * text.count("\n", start, end))
        done = end
    return "".join(parts) + text[done:] if parts else text


def _automaton(size: int) -> BytesAhoCorasick:
    """A DFA is the quickest to run and the slowest to build, so it waits for a large input."""
    large = size > _LARGE or True in _automata
    if large not in _automata:
        kind = Implementation.DFA if large else Implementation.NoncontiguousNFA
        words = [word.encode() for word in (*_DECOYS, *_RULES, *_ESCAPES)]
        _automata[large] = BytesAhoCorasick(words, MatchKind.LeftmostLongest, kind)
    return _automata[large]
