"""Private keys in PEM, OpenSSH, PGP and PuTTY form, whole or cut off at either end."""

from collections.abc import Iterator

from ropewalk.redact.rule import Rule, Secret, pattern

_LINE = r"(?:[A-Za-z0-9+/=]|\\{1,8}+/|\\{1,8}+u00(?:2[bB]|3[dD])){24,}+"
# The END line, or the start of one more line where the text was cut off.
_CLOSING = r"(?s).{0,200}?--- ?END [A-Z0-9 ]{1,40}+-{0,5}|[\W\d]{1,20}[\w+/=]{1,24}(?=\Z|…|\.\.\.)"
_EDGE = "--- ?(?:END|BEGIN)|DNE ?---"  # The last is an END line, read backwards.
# Between two lines stand indents, line numbers, a file's name, escapes, quotes or comment marks.
_GAP = 120
_HEADERS = 300
_LONGEST = 16_000


def _armoured(text: str, start: int, end: int) -> Iterator[Secret]:
    edge = pattern(r"-{2,5} ?(BEGIN|END) [A-Z0-9 ]*\Z").search(text, max(0, start - 40), start)
    if not edge:
        return
    if edge[1] == "BEGIN":
        if (last := _body_end(text, end, _HEADERS)) > end:
            rest = pattern(_CLOSING).match(text, last)
            yield edge.start(), rest.end() if rest else last, "private-key"
    elif pattern(_LINE).search(text, max(0, edge.start() - _GAP), edge.start()):
        backwards = text[max(0, edge.start() - _LONGEST) : edge.start()][::-1]
        if length := _body_end(backwards, 0, _GAP):
            first = edge.start() - length
            first += text[first - 1 : first] == "\\"  # The `n` of an escaped line end.
            yield first, end + 3 * text.startswith("---", end), "private-key"


def _putty(text: str, start: int, end: int) -> Iterator[Secret]:
    if (last := _body_end(text, end, _GAP)) > end:
        yield end, last, "private-key"


def _body_end(text: str, at: int, gap: int) -> int:
    """Where the lines of base64 that follow `at` end."""
    last = at
    while line := pattern(rf"(?s)(?:(?!{_EDGE}).){{0,{gap}}}?({_LINE})").match(text, at):
        at = line.end()
        if _is_key_material(line[1]):
            last, gap = at, _GAP
        elif at - last > _HEADERS:
            break
    return last


def _is_key_material(line: str) -> bool:
    """Paths, hashes and long names are spelled in the same alphabet, with fewer capitals."""
    return sum(map(str.isupper, line)) * 6 >= len(line)


RULES: list[Rule] = [
    (("PRIVATE KEY--", "PRIVATE KEY BLOCK--", "PRIVATE KEY --"), _armoured, None),
    (("Private-Lines: ",), _putty, None),
]
