"""Find the secrets in a text: search for all the rules' literals, then take a look at each."""

import json
from collections.abc import Iterable, Iterator

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

from ropewalk.redact import assigned, blocks, carriers, commands, mentioned, vendors
from ropewalk.redact.rule import Look, Rule, Secret, Sieve

_SIMD_LITERALS = 64
_SIMD_BYTES = 4
_NEAR = 8
_MODULES = (vendors, blocks, commands, carriers, assigned, mentioned)
LITERALS = [word for module in _MODULES for words, _, _ in module.RULES for word in words]
# JSON may spell any character as an escape, and so hide a literal in raw bytes.
_DISGUISES = [f"\\u00{digit}" for digit in "234567"] + [
    json.dumps(word)[1:-1].replace("/", "\\/")
    for word in LITERALS
    if "/" in word or not word.isascii()
]
# Within a family, a literal hides those that it overlaps.
_FAMILIES: tuple[list[Rule], ...] = (
    vendors.RULES,
    commands.RULES + blocks.RULES,
    [*carriers.RULES, (_DISGUISES, lambda text, start, end: (), None)],
    assigned.RULES,
    mentioned.RULES,
)


def _groups() -> Iterator[list[tuple[bytes, Look, Sieve | None]]]:
    """The library searches ten times as fast for a few literals, best if none is very short."""
    short = []
    for rules in _FAMILIES:
        entries = [(word.encode(), look, sieve) for words, look, sieve in rules for word in words]
        short += [entry for entry in entries if len(entry[0]) < _SIMD_BYTES]
        long = [entry for entry in entries if len(entry[0]) >= _SIMD_BYTES]
        for at in range(0, len(long), _SIMD_LITERALS):
            yield long[at : at + _SIMD_LITERALS]
    yield short


_KIND = MatchKind.LeftmostLongest, Implementation.NoncontiguousNFA
_SEARCHERS = [(BytesAhoCorasick([e[0] for e in group], *_KIND), group) for group in _groups()]


def sightings(data: bytes) -> list[tuple[int, int, Look]]:
    """The start and end of each literal that is worth a look, in order."""
    found = []
    for searcher, group in _SEARCHERS:
        for number, start, end in searcher.find_matches_as_indexes(data):
            _, look, sieve = group[number]
            if not sieve or sieve(data, end):
                found.append((start, end, look))
    return sorted(found, key=lambda sighting: sighting[0])


def secrets(text: str) -> list[Secret]:
    """In order and not overlapping."""
    found: list[Secret] = []
    done = 0
    for start, end, look in _sightings_in(text):
        if start >= done:
            found += look(text, start, end)
            # A look may skip ahead to its secret, past literals that still need their own.
            if found and found[-1][0] <= end + _NEAR:
                done = found[-1][1]
    return merged(found)


def merged(found: list[Secret]) -> list[Secret]:
    """In order, with those that overlap made one."""
    joined: list[Secret] = []
    for start, end, kind in sorted(found, key=lambda secret: secret[0]):
        if joined and start < joined[-1][1]:
            start, last_end, kind = joined.pop()
            end = max(end, last_end)
        joined.append((start, end, kind))
    return joined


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


def _sightings_in(text: str) -> Iterator[tuple[int, int, Look]]:
    """As `sightings`, counted in characters."""
    data = text.encode("utf-8", "replace")
    byte = character = 0
    for start, end, look in sightings(data):
        character += len(data[byte:start].decode())
        byte = start
        yield character, character + len(data[start:end].decode()), look
