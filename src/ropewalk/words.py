"""Text as the search index wants it: identifiers in their parts, unspaced scripts in letters.

Passages and queries both pass through here. The patterns run on UTF-8, where they are quick to
compile and to scan with.
"""

import re

_HUMP = re.compile(rb"([A-Z](?:(?<=[a-z0-9].)|(?<=[A-Z].)(?=[a-z][a-z])))")
# Kana, Han and Hangul; Thai and Lao; the rarer Han.
_UNSPACED = (
    rb"([\xe0\xe3-\xed\xf0](?:(?<=[\xe3-\xed])|(?<=\xe0)(?=[\xb8-\xbb])|[\xa0-\xaf](?<=\xf0.))..)"
)
_HUMPED_WORD = rb"\b[A-Z]*+[a-z]++[A-Z][A-Za-z]*+"


def spaced(text: str) -> bytes:
    """`parseHTTPHeader 接続` as `parse HTTP Header 接 続`."""
    if text.isascii():
        data = text.encode()
    else:
        from unicodedata import normalize

        data = b" ".join(re.split(_UNSPACED, normalize("NFKC", text).encode("utf-8", "replace")))
    return _HUMP.sub(b" \\1", data)


def passage(text: str, prose: bool) -> bytes:
    """What to index. Prose also keeps names such as GitHub whole, as people type them `github`."""
    whole = set(re.findall(_HUMPED_WORD, text.encode("utf-8", "replace"))) if prose else ()
    return b" ".join((spaced(text), *sorted(whole)))


def split(text: str) -> list[str]:
    """The lower-case words of a text, as the index cuts them."""
    return re.findall(r"[^\W_]+", spaced(text).decode().lower())
