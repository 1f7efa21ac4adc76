"""Private keys in PEM, OpenSSH, PGP and PuTTY form."""

from collections.abc import Iterator

from ropewalk.redact.rule import ESCAPED_SPACE, Look, Secret, pattern

# What may stand between two lines of a key: line ends (escaped or not), indents, line numbers,
# the marks of a diff, quotation or comment, and the quotes of a concatenated string.
_GAP = rf"(?:{ESCAPED_SPACE}|\d{{1,7}}+(?![\w+/=])|[^\w/]){{0,120}}?"
_CHAR = r"(?:[A-Za-z0-9+/=]|\\{1,8}+/)"
_HEADER = r"(?:Proc-Type|DEK-Info|Version|Comment|Charset): [^\n\\]{0,200}+"


def rules() -> dict[str, Look]:
    """Each literal, with the look that it calls for."""
    return dict.fromkeys(("PRIVATE KEY--", "PRIVATE KEY BLOCK--", "PRIVATE KEY --"), _block)


def _block(text: str, start: int, end: int) -> Iterator[Secret]:
    lead = max(0, start - 40)
    if begin := pattern(r"-{4,5} ?BEGIN [A-Z0-9 ]*\Z").search(text, lead, start):
        body = pattern(
            rf"-*+(?:{_GAP}{_HEADER}){{0,6}}+(?:{_GAP}{_CHAR}{{20,}}+)++"
            rf"(?:(?:{_GAP}{_CHAR}++){{0,2}}?{_GAP}-{{4,5}} ?END [A-Z0-9 ]{{1,40}}+-{{0,5}})?"
        ).match(text, end)
        if body:
            yield begin.start(), body.end(), "private-key"
