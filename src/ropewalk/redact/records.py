"""Secrets whose name is another field of the same record, and defaults in code."""

from collections.abc import Iterator

from ropewalk.redact import names, values
from ropewalk.redact.rule import BLANK, NEWLINE, QUOTE, Rule, Secret, pattern

_REACH = 300
_STRING = rf"(?P<quote>{QUOTE})(?P<value>(?:(?!(?P=quote)|\\++n).){{1,4000}}+)(?P=quote)"
_LITERAL = rf"""(?:{_STRING}|(?P<bare>[^\s"'`\\<,}}]{{1,4000}}+))"""
_IS = rf"(?:{QUOTE})? {{0,40}}+(?:=>|[:=>(]) {{0,40}}+"
_FIELD_START = r"(?:(?<![\w-])|(?<=\\[nt]))"
_NAME_FIELD = rf"(?i:[a-z_]{{0,20}}(?:name|key|variable)|id|label|path){_IS}"
_VALUE_FIELD = rf"(?i:[a-z_]{{0,20}}value|default){_IS}|--value[ =]"
_NAMED = rf"(?:\A\"|{_FIELD_START}(?:{_NAME_FIELD}|--(?:name|key)[ =]))(?:{QUOTE})?[\w/.:-]*\Z"
_NEXT_FIELD = rf"(?:{QUOTE})?,?{BLANK}{{1,40}}+(?:{QUOTE})?|{QUOTE},{QUOTE}"
_OPENS_BLOCK = rf"(?:{QUOTE})?(?: ?[:=])? ?\{{|:{NEWLINE}"
# Where one record ends and the next begins.
_BREAK = rf"\}}|/>|{NEWLINE}(?:{NEWLINE}| *+(?:\d+(?:\t|\\+t|→) *+)?[+]? *+- )"
_FIELD = rf"{_FIELD_START}(?:{_VALUE_FIELD}){_LITERAL}"

# What leads from a setting's name to the value that it has when it is not set.
_FALLBACK = (
    r"\|\|=?|\?\?=?|\?:|\bor\b|\belse\b|(?i:\w{0,20}?(?:default|fallback)\w{0,20}+)\W{0,3}?[:=(]"
    r"|(?:_or\w{0,8}|[oO]r(?:Else|Default)?)\((?:\|\w*\||\(\) ?[-=]>)?|\) ?\{"
)
_DEFAULT = (
    rf"(?s:(?!{NEWLINE}(?!(?:{BLANK}|[\d→+])*+(?:[.?|]|default))|;|&&|[=!]=).){{0,140}}?(?:{_FALLBACK})"
    rf"{BLANK}{{0,60}}+(?:[\w:.]{{1,30}}\()?[br]?{_STRING}"
)
_GETTER = (
    r"(?i)(?:env|define|get|fetch|conf|setting|prop|option|flag|param|lookup|value|string|var|default)"
    rf"[\w<>]*+[( ]{BLANK}*+(?:&[\w.]+, ?)?(?:{QUOTE}|:)[\w.:-]*\Z"
)
_SECOND_ARGUMENT = rf"(?:{QUOTE})?,{BLANK}{{0,60}}+[br]?{_STRING}"

_DATA = rf"{_FIELD_START}(?:stringData|data)(?:{QUOTE})?: ?(?:\{{|(?={NEWLINE}))"
_MARGIN = rf"{NEWLINE}(?: *+\d+(?:\t|\\+t|→))?[+]?"
_ENTRY = rf"(?:,?{_MARGIN} ++|,? ?)(?:{QUOTE})?([\w.-]++)(?:{QUOTE})?: ?{_LITERAL}"


def field_near(text: str, start: int, end: int, kind: str, is_sure: bool) -> Iterator[Secret]:
    """Yield the `value` of the record that the name at `start` belongs to."""
    around = text[max(0, start - _REACH) : end + _REACH]
    if "alue" not in around and "ALUE" not in around and "default" not in around:
        return
    adjacent = pattern(rf"(?:{_NEXT_FIELD})(?:{_VALUE_FIELD})").match(text, end)
    if pattern(_OPENS_BLOCK).match(text, end) and not adjacent:
        yield from _value_of_record(text, end, end, kind, is_sure)
    elif adjacent or pattern(_NAMED).search(text, max(0, start - 70), start):
        yield from _value_of_record(text, start, end, kind, is_sure)


def default_after(text: str, start: int, end: int, kind: str) -> Iterator[Secret]:
    """Yield the literal that code falls back on for the setting whose name is at `start`."""
    found = pattern(_SECOND_ARGUMENT).match(text, end)
    if found and (values.is_key_like(found["value"]) or values.is_password_shaped(found["value"])):
        yield *found.span("value"), kind  # A pair needs no more than that.
        return
    if not (found and pattern(_GETTER).search(text, max(0, start - 100), start)):
        ahead = text[end : end + 160]
        if not pattern(r"\|\||\?[?:]|[ _]or|[oO]rElse|efault|else|\) ?\{|llback").search(ahead):
            return
        found = pattern(_DEFAULT).match(text, end)
    value = found["value"] if found and "`" not in found[0] else ""
    is_other = pattern(r"[ /]|\A[A-Z_]+\Z").search(value) or values.names_itself(value)
    if found and values.fits(kind, value) and not (is_other and not values.is_distinctive(value)):
        yield *found.span("value"), kind


def _value_of_record(text: str, start: int, end: int, kind: str, is_sure: bool) -> Iterator[Secret]:
    found = pattern(_FIELD).search(text, end, end + _REACH)
    if found and not _parts_records(text[end : found.start()], start == end):
        found = pattern(_FIELD).match(text, found.start())
    elif start < end and "{" in (before := text[max(0, start - _REACH) : start]):
        opening = start - len(before) + max(before.rfind("{"), before.rfind("}"))
        found = pattern(_FIELD).search(text, opening, start) if text[opening] == "{" else None
        is_sure = is_sure and "label" not in before[-12:]  # An option of a form.
    else:
        return
    if found:
        group = "value" if found["quote"] else "bare"
        value = found[group]
        is_code = group == "bare" and values.is_code(value) and not value.isalnum()
        is_code |= values.is_name(value) and values.names_itself(value) and value[-1].isalpha()
        if (values.fits(kind, value) and not is_code) if is_sure else values.is_key_like(value):
            yield *found.span(group), kind


def _parts_records(gap: str, is_block: bool) -> bool:
    """Return True if the text between a name and a value field leads into another record."""
    gap = pattern(r"\{[^{}]*\}").sub("", gap)
    if pattern(_BREAK).search(gap) or "{" in gap[20 * is_block :]:
        return True
    if is_block:  # In YAML, the block's own fields are indented alike.
        return len(set(pattern(rf"{_MARGIN}( *+)").findall(gap))) > 1
    return bool(pattern(rf"{_FIELD_START}(?<!/)(?i:name|key){_IS}").search(gap))


def _flagged(text: str, start: int, end: int) -> Iterator[Secret]:
    """A record that says of itself that it is secret."""
    flag = pattern(rf"(?:{QUOTE})? {{0,40}}[:=] ?[tT]rue").match(text, end)
    if flag or text[start].isupper():
        for first, last, _ in _value_of_record(text, start, end, "password", True):
            if values.may_be_password(text[first:last]) or values.is_key_like(text[first:last]):
                yield first, last, "secret"


def _manifest(text: str, start: int, end: int) -> Iterator[Secret]:
    """The data of a Kubernetes Secret, which stands before or after its kind."""
    opening = pattern(_DATA).search(text, max(0, start - 1000), end + 1000)
    if not opening or pattern(r"---|kind\W").search(text, *sorted((opening.end(), start))):
        opening = pattern(_DATA).search(text, end, end + 1000)
        if not opening or pattern(r"---|kind\W").search(text, end, opening.start()):
            return
    at = opening.end()
    for _ in range(200):
        if not (entry := pattern(_ENTRY).match(text, at)):
            return
        at, group = entry.end(), "value" if entry["quote"] else "bare"
        value = entry[group]
        is_secret = values.is_generated(value) or values.is_password_like(value) or "=" in value[-1]
        if is_secret and not names.is_public(entry[1]) and "://" not in value:
            yield *entry.span(group), "secret"


RULES: list[Rule] = [
    (("ensitive", "masked", "sSecret", "ecured", "SecureString", "CONCEALED"), _flagged, None),
    (("kind: Secret", 'kind": "Secret', 'kind\\": \\"Secret'), _manifest, None),
]
