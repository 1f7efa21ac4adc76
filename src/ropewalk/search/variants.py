"""What a word that finds nothing may have been meant as."""

from collections.abc import Iterator
from itertools import combinations

from ropewalk.search.query import Word
from ropewalk.store.passages import Passages, Term

_LETTERS = "abcdefghijklmnopqrstuvwxyz"
_TYPO_LENGTHS = range(4, 25)
_SHORTEST_BEGINNING = 3


def widened(passages: Passages, word: Word) -> Term:
    """The word, the words that begin so, its parts run together or apart, and its near misses."""
    guesses = set(_respaced(word))
    if len(word.parts[-1]) >= _SHORTEST_BEGINNING:
        guesses.add(f"{word.phrase}*")
    for at, part in enumerate(word.parts):
        # In a phrase, only a part that is unknown can be the misspelt one.
        suspect = len(word.parts) == 1 or not passages.known([part])
        if suspect and part.isalpha() and len(part) in _TYPO_LENGTHS:
            before, after = word.parts[:at], word.parts[at + 1 :]
            guesses.update(" ".join((*before, near, *after)) for near in one_edit_from(part))
    return (*word.term, *sorted(passages.known(guesses.difference(word.term))))


def one_edit_from(word: str) -> Iterator[str]:
    """Every spelling with one letter dropped, added or changed, or two swapped."""
    letters = _LETTERS if word.isascii() else _alphabet_of(word)
    for at in range(len(word) + 1):
        head, tail = word[:at], word[at:]
        yield head + tail[1:]
        yield head + tail[1:2] + tail[:1] + tail[2:]
        for letter in letters:
            yield head + letter + tail
            yield head + letter + tail[1:]


def _alphabet_of(word: str) -> str:
    """Unicode keeps a script's letters together."""
    first = max(map(ord, word)) & ~0x7F
    return _LETTERS + "".join(filter(str.islower, map(chr, range(first, first + 0x60))))


def _respaced(word: Word) -> Iterator[str]:
    """`getusername` may be `getUserName`, and `set-up` may be `setup`."""
    whole = "".join(word.parts)
    if len(word.parts) > 1:
        yield whole
    elif whole.isalpha() and len(whole) in _TYPO_LENGTHS:
        for count in (1, 2, 3):
            for cuts in combinations(range(2, len(whole) - 1), count):
                parts = [whole[a:b] for a, b in zip((0, *cuts), (*cuts, None), strict=True)]
                if min(map(len, parts)) > (1 if count < 3 else 2):
                    yield " ".join(parts)
