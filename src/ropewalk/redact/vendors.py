"""Keys that are known by their shape, which `vendors.tsv` lists."""

import os
from collections.abc import Iterator
from functools import partial

from ropewalk.redact.rule import Rule, Secret, pattern

_REACH = 200
_LONGEST_JWT = 4096

# These prefixes begin nothing but keys, so what follows need not look random.
_UNMISTAKABLE = ("anthropic", "aws", "github", "openai")


def _prefixed(kind: str, tail: str, text: str, start: int, end: int) -> Iterator[Secret]:
    # The first look is bounded, so that a long run of prefixes is not read once for each.
    reach = _LONGEST_JWT if kind == "jwt" else _REACH
    rest = _starts_word(text, start) and pattern(tail).match(text, end, end + reach)
    body = rest[0][:_REACH] if rest else ""
    sure = kind in _UNMISTAKABLE and not pattern(
        r"(?i)\byour|[_-]here|x{8}|\A[a-z]+_[a-z_]+\Z"
    ).search(body)
    if rest and (sure or _is_random(body)):
        yield start, (pattern(tail).match(text, end) or rest).end(), kind


def _nearby(kind: str, source: str, text: str, start: int, end: int) -> Iterator[Secret]:
    found = pattern(source).search(text, max(0, start - 52), end + _REACH)
    if found and found.start() <= start and _is_random(found[1]):
        yield found.start(1), found.end(1), kind


def _starts_word(text: str, start: int) -> bool:
    before = text[max(0, start - 80) : start]
    last = before[-1:]
    if last.isalnum() and last.isascii():
        # An escape or a colour code ends in a letter or digit, yet parts words.
        return bool(pattern(r"(?:\\[nrt]|\\u\w{4}|%\w\w|\[[\d;]*m)\Z").search(before[-16:]))
    return not (last and last in "+/_-" and _is_base64(before))


def _is_base64(text: str) -> bool:
    """Images and signatures hold every short prefix by chance."""
    return bool(pattern(r"[\w+/-]{80}").match(text)) and sum(map(str.isupper, text)) > 16


def _is_random(body: str) -> bool:
    """False for a stand-in such as `xxxx` or `your-key-here`, and for a long hyphenated name."""
    return len(set(body)) > 5 and not (
        body.endswith("EXAMPLE")
        or pattern(r"(?i)x{8}|\byour[_-]").search(body)
        or pattern(r"(?:(?:[a-z]{1,14}+|[A-Z]{1,14}+)\d{0,2}+(?:[_-]++|\Z))++").fullmatch(body)
    )


def _load() -> Iterator[Rule]:
    """Splitting lines costs a hook microseconds, and importing a TOML parser milliseconds."""
    with open(os.path.join(os.path.dirname(__file__), "vendors.tsv"), encoding="utf-8") as file:
        rows = [line.rstrip("\n").split("\t") for line in file if not line.startswith("#")]
    for kind, literals, source in rows:
        look = _nearby if source.startswith("~") else _prefixed
        yield literals.split(), partial(look, kind, source.removeprefix("~")), None


RULES = list(_load())
