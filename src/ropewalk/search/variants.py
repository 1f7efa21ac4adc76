"""What a word that finds nothing may have been meant as."""

from collections.abc import Iterator

from ropewalk.search.index import Index
from ropewalk.search.query import Word
from ropewalk.store.passages import Term

_LETTERS = "abcdefghijklmnopqrstuvwxyz"
_TYPO_LENGTHS = range(4, 25)
_RUN_TOGETHER_LENGTHS = range(4, 60)
_SHORTEST_BEGINNING = 3
_MOST_BEGINNINGS = 20


def widened(passages: Index, word: Word) -> Term:
    """The word, the words that begin so, its parts run together or apart, and its near misses."""
    guesses = set(_respaced(passages, word))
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


def _respaced(passages: Index, word: Word) -> list[str]:
    """`getusername` may be `getUserName`, and `set-up` may be `setup`."""
    whole = "".join(word.parts)
    if len(word.parts) > 1:
        return [whole]
    if not whole.isalpha() or len(whole) not in _RUN_TOGETHER_LENGTHS:
        return []
    # Go on only from beginnings that the index really has.
    begun, complete = [""], []
    while begun := passages.known(
        f"{start} {whole[at:end]}".lstrip()
        for start in begun[:_MOST_BEGINNINGS]
        for at in [len(start.replace(" ", ""))]
        for end in range(at + 2, len(whole) + 1)
    ):
        complete += [phrase for phrase in begun if phrase.replace(" ", "") == whole]
    return complete
