"""Text as the search index wants it: identifiers in their parts, unspaced scripts in letters.

Passages and queries both pass through here. The patterns run on UTF-8, where they are quick to
compile and to scan with.
"""

import re
from operator import add

# Kana, Han and Hangul; Thai and Lao; the rarer Han.
_UNSPACED = (
    rb"([\xe0\xe3-\xed\xf0]"
    rb"(?:(?<=[\xe3-\xed])|(?<=\xe0)(?=[\xb8-\xbb])|[\xa0-\xaf](?<=\xf0.))..)"
)
_HUMP = rb"([A-Z](?:(?<=[a-z0-9].)|(?<=[A-Z].)(?=[a-z][a-z])))"
_HUMPED_WORD = rb"\b[A-Z]*+[a-z]++[A-Z][A-Za-z]*+"
_NUMBERED = r" *(\d+)[→\t].*\n *(\d+)[→\t]"
_LINE_NUMBER = r"\n *\d+[→\t]"


def spaced(text: str) -> bytes:
    """`parseHTTPHeader 接続` as `parse HTTP Header 接 続`."""
    if text.isascii():
        data = text.encode()
    else:
        from unicodedata import normalize

        data = b" ".join(re.split(_UNSPACED, normalize("NFKC", text).encode("utf-8", "replace")))
    first, *rest = re.split(_HUMP, data)  # Several times as fast as `sub` with a template.
    return b" ".join((first, *map(add, rest[::2], rest[1::2])))


def passage(text: str, prose: bool) -> bytes:
    """What to index. Prose also keeps names such as GitHub whole, as people type them `github`."""
    if prose:
        whole = set(re.findall(_HUMPED_WORD, text.encode("utf-8", "replace")))
        return b" ".join((spaced(text), *sorted(whole)))
    if (listing := re.match(_NUMBERED, text)) and int(listing[1][:9]) + 1 == int(listing[2][:9]):
        text = re.sub(_LINE_NUMBER, "\n", "\n" + text)  # They would be a seventh of the index.
    return spaced(text)


def split(text: str) -> list[str]:
    """The lower-case words of a text, as the index cuts them."""
    return re.findall(r"[^\W_]+", spaced(text).decode().lower())
