"""Words as PostgreSQL gets them: cut and stemmed by the very tokenizer of the local index."""

from functools import cache

import apsw

from ropewalk.store.schema import TOKENIZER

_LONGEST = 200  # A tsvector takes no word of 2,047 bytes, and no megabyte of words.
_MOST_BYTES = 1_000_000


def stems(passage: bytes) -> list[str]:
    """The stems of prepared text, in order."""
    found: list[str] = _tokenizer()(  # type: ignore[assignment]
        passage, apsw.FTS5_TOKENIZE_DOCUMENT, None, include_offsets=False, include_colocated=False
    )
    return found


def vector(words: list[str]) -> str:
    """A tsvector. Stems are letters and digits, so none needs quoting."""
    distinct = " ".join([word[:_LONGEST] for word in set(words)])
    return distinct.encode()[:_MOST_BYTES].decode("utf-8", "ignore")


def query(phrase: str) -> str:
    """A tsquery for the passages that have all of a phrase's words, in any order."""
    words = [word[:_LONGEST] for word in stems(phrase.encode())] or ["_"]  # `_` is in none.
    return f"({' & '.join(words)}{':*' * phrase.endswith('*')})"


def run(phrase: str) -> str:
    """The phrase as it stands in a passage's `stems`."""
    return f" {' '.join(stems(phrase.encode()))}{' ' * (not phrase.endswith('*'))}"


@cache
def _tokenizer() -> apsw.FTS5Tokenizer:
    name, *arguments = TOKENIZER.split()
    return apsw.Connection(":memory:").fts5_tokenizer(name, arguments)
