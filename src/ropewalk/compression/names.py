"""Identifiers, paths and literals: what an agent cannot guess, and has to copy."""

import re
from itertools import chain
from string import ascii_letters, digits

Names = tuple[bytes, ...]

_INSIDE = (ascii_letters + digits + "_-./\n").encode()
_SPACED = bytes(byte if byte in _INSIDE else ord(" ") for byte in range(256))
_NOT_PROSE = re.compile(rb"[_\d-]|.[A-Z]").search
_EXTENSION = re.compile(rb"\.[a-z]{1,5}$|\d\.\d+\.\d").search
_SHORTEST, _LONGEST = 4, 160


class Lexicon(dict[bytes, Names]):
    """Finds names, and remembers those in each word: most words come many times."""

    def in_text(self, text: str) -> set[bytes]:
        return set(chain.from_iterable(map(self.__getitem__, set(_spaced(text).split()))))

    def by_line(self, lines: list[str]) -> list[Names]:
        find = self.__getitem__
        spaced = _spaced("\n".join(lines)).split(b"\n") if lines else ()
        return [sum(map(find, line.split()), ()) for line in spaced]

    def __missing__(self, word: bytes) -> Names:
        bare = word.strip(b"./-")
        plain = not _SHORTEST <= len(bare) <= _LONGEST or (bare.isalpha() and bare[1:].islower())
        names = self[word] = () if plain else _names(bare)
        return names


def _spaced(text: str) -> bytes:
    return text.encode("utf-8", "replace").translate(_SPACED)


def _names(word: bytes) -> Names:
    folder, _, leaf = word.rpartition(b"/")
    if b"." not in leaf and not folder:
        return () if word.isupper() and word.isalpha() else (word,)
    if _EXTENSION(leaf):
        return (word, leaf) if folder else (word,)
    if b"/" in folder:
        return (word,)
    pieces = word.replace(b"/", b".").split(b".")
    return tuple(piece for piece in pieces if len(piece) >= _SHORTEST and _NOT_PROSE(piece))
