"""Words as the index holds them."""

from functools import cache

import apsw

from ropewalk.store.schema import TOKENIZER


def stems(text: str | bytes) -> list[str]:
    """The stem of each word, in order, for text that `words.spaced` has prepared."""
    data = text.encode("utf-8", "replace") if isinstance(text, str) else text
    found: list[str] = _tokenizer()(  # type: ignore[assignment]
        data, apsw.FTS5_TOKENIZE_DOCUMENT, None, include_offsets=False, include_colocated=False
    )
    return found


@cache
def _tokenizer() -> apsw.FTS5Tokenizer:
    name, *arguments = TOKENIZER.split()
    return apsw.Connection(":memory:").fts5_tokenizer(name, arguments)
