"""Identifiers, paths and literals: what an agent cannot guess, and has to copy."""

import re
from collections.abc import Sequence
from string import ascii_letters, digits

_INSIDE = (ascii_letters + digits + "_-./").encode()
_SPACED = bytes(byte if byte in _INSIDE + b"\n" else ord(" ") for byte in range(256))
_LINE_END = b"|"  # A word that no text has, once it is spaced.
_NOT_PROSE = re.compile(rb"[_\d-]|.[A-Z]").search
_EXTENSION = re.compile(rb"\.[a-z]{1,5}$|\d\.\d+\.\d").search
_SHORTEST, _LONGEST = 4, 160


class Lexicon(dict[bytes, bytes]):
    """Finds names, and remembers those in each word: most words come many times.

    Several names are one string, with a space after each. That way a long text takes no step of
    Python's for each word or line, and leaves the garbage collector nothing to look at.
    """

    def __init__(self) -> None:
        super().__init__({_LINE_END: b"\n"})

    def in_text(self, text: str) -> set[bytes]:
        return set(b"".join(map(self.__getitem__, set(_spaced(text).split()))).split())

    def by_line(self, lines: Sequence[str]) -> list[bytes]:
        """The names in each line."""
        words = _spaced("\n".join(lines)).replace(b"\n", b" %b " % _LINE_END).split()
        return b"".join(map(self.__getitem__, words)).split(b"\n") if lines else []

    def __missing__(self, word: bytes) -> bytes:
        bare = word.strip(b"./-")
        plain = not _SHORTEST <= len(bare) <= _LONGEST or (bare.isalpha() and bare[1:].islower())
        names = self[word] = b"" if plain else _names(bare)
        return names


def distinct(names: bytes) -> tuple[bytes, ...]:
    """The names in a string of them, each once."""
    return tuple(dict.fromkeys(names.split()))


def _spaced(text: str) -> bytes:
    return text.encode("utf-8", "replace").translate(_SPACED)


def _names(word: bytes) -> bytes:
    folder, _, leaf = word.rpartition(b"/")
    if not folder and b"." not in leaf:
        return b"" if word.isupper() and word.isalpha() else word + b" "
    if _EXTENSION(leaf):
        return b"%b %b " % (word, leaf) if folder else word + b" "
    if b"/" in folder:
        return word + b" "
    pieces = filter(_NOT_PROSE, word.replace(b"/", b".").split(b"."))
    return b"".join([piece + b" " for piece in pieces if len(piece) >= _SHORTEST])
