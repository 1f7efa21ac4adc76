"""Literals given to a secret's name, in `.env` files, shell, YAML, JSON, XML and code."""

import re
from collections.abc import Iterator
from functools import lru_cache

from ropewalk.redact import names, records, tables, values
from ropewalk.redact.rule import NEXT_ITEM, QUOTE, Rule, Secret, bytes_pattern, pattern

_SPACE = r"(?:[ \t]|\\{1,8}+t){0,40}+"
_TYPE = r"(?::[ ]?&?[A-Za-z][\w.\[\]| ]{1,24}?(?= ?= ?\\*[\"'])| string(?= =))?"
_OPERATOR = rf"{_SPACE}(?::[=-]|=>|\??=(?!=)|:(?![:?])){_SPACE}"
_SIGN = rf"{_OPERATOR}|>| is:? (?={QUOTE})| {{1,200}}+|(?P<item>{NEXT_ITEM})"
_QUOTED = rf"[br]?(?P<quote>{QUOTE})(?P<quoted>(?:(?!(?P=quote)|\\++n)(?:\\[\"']|.)){{0,4000}}+)"
_BARE = r"""(?:[^\s"'`\\]|\\{1,8}+/)"""
# No quote ends a bare value, so one can run over many names. Only a secret is read to its end.
_VALUE = rf"(?:{_QUOTED}|(?P<bare>{_BARE}{{1,64}}+))"
_ASSIGNED = rf"(?:{QUOTE}\]?|\*\*)?{_TYPE}(?P<sign>{_SIGN}){_VALUE}"
# Besides options and names in capitals, as in SQL or a Dockerfile, these need no operator.
_DIRECTIVES = ("password", "requirepass", "masterauth")
_IN_PROSE = r"[.,]? (?!is|or|string|else)[a-z]{1,12} [a-z]+ "
_NAME_END = rb"[\w-]{0,60}+(?![(/]|\.\w|%s)" % _IN_PROSE.encode()
_CELL_END = rb'(?:\\*")?(?: *+[|\xe2]|  |\t|\\+t|[,;][^ \\\n]| *+(?:\\+n|\n) *[-=]{3})'
# An argument, a word of a sentence, or a name that is given another name.
_IN_CODE = (
    rb"\)(?:[,;:).]|\\n)|, [a-z(\\]\w*+[ ,:=)]|`[ ,.)]+[a-z(]|[.,;]\\n"
    rb"|(?<=[a-z])(?:: |=| = )(?:[a-z_.]++(?:\(|[,)](?: |\\n))|None|str\b(?! =| \|))"
)
_FOLDER = r"~?/[\w./ -]*\Z|[A-Za-z]:(?:[\\/]|\Z)"  # What `pwd` also stands for.


def _named(text: str, start: int, end: int) -> Iterator[Secret]:
    """Find the value that goes with a secret's name, in whichever structure holds the two."""
    start += text[start] in "?&"
    if not (rest := pattern(r"[\w-]{0,60}+").match(text, start)):
        return
    end = rest.end()
    name, before = names.ending_at(text, start, end)
    kind = "key" if name == "key" and before in ("?", "&") else names.kind_of(name)
    if not (hint := kind or names.hint_of(name)) or pattern(_IN_PROSE).match(text, end):
        return
    start = end - len(name)
    if kind:
        yield from _assignment(text, end, name, before, kind)
        yield from records.default_after(text, start, end, kind)
    yield from records.field_near(text, start, end, hint, bool(kind))
    yield from tables.cells_near(text, start, end, hint, bool(kind))


def _assignment(text: str, end: int, name: str, before: str, kind: str) -> Iterator[Secret]:
    if not (found := pattern(_ASSIGNED).match(text, end)):
        return
    in_query, sign = before in ("?", "&"), " " if found["item"] else found["sign"]
    if text.endswith("checksum/", 0, end - len(name)) or not _assigns(found, name, before, sign):
        return
    if name.lower() == "pwd" and pattern(_FOLDER).match(found["quoted"] or found["bare"] or ""):
        return
    if names.is_ambiguous(name) and not _is_login(
        text, end, found["quoted"] or found["bare"] or ""
    ):
        return
    if len(name) > 8 and (found["quoted"] or "").endswith(f"/{name}"):
        return  # A constant that spells its own name.
    if found["quote"]:
        at, value = found.start("quoted"), found["quoted"]
        closed = text.startswith(found["quote"], found.end()) or found.end() == len(text)
        if closed and _is_quoted_secret(kind, name, sign, value, bool(found["item"])):
            yield at, at + len(value), kind
        return
    # In the shell, a URL or a `.env` file, a word without quotes is still a literal.
    shell = in_query or name.startswith("--") or (sign == "=" and (name.isupper() or before == ";"))
    if text.endswith("${", 0, end - len(name)):  # So is a variable's default.
        if sign.startswith(":") and pattern(r"\+|-?\d+(?::-?\d+)?\}").match(found["bare"]):
            return  # It only tests the variable, or takes a part of it.
        shell = True
    stops = "&#)" if in_query else "<" if sign == ">" else ";" if before == ";" else ""
    at, value = found.start("bare"), _trimmed(found["bare"], stops, shell)
    after = text[at + len(value) : found.end() + 1]
    if not found["bare"].endswith("...") and _is_bare_secret(kind, name, sign, value, shell, after):
        whole = pattern(rf"{_BARE}{{1,4000}}+").match(text, at) or found
        yield at, at + len(_trimmed(whole[0], stops, shell)), kind


def _is_login(text: str, at: int, value: str) -> bool:
    """Return True if a `pass` is a password: by its line, its value, or a user's name beside it."""
    if pattern(r"(?:\A\W*|\n|\\n) *pass: \Z").search(
        text[max(0, at - 40) : at + 2]
    ) and text.startswith(value, at + 2):
        return True  # A line of YAML.
    if " " in value or value.startswith("#") or not pattern("[A-Za-z]").search(value):
        return False
    near = text[max(0, at - 80) : at + 80]
    return values.looks_chosen(value) or bool(pattern(r"(?i)user(?:name)?\W{1,4}\w").search(near))


def _assigns(found: re.Match[str], name: str, before: str, sign: str) -> bool:
    if found["item"]:
        return name.startswith("--")
    if sign.isspace():
        spaced = name.startswith("-") or name in _DIRECTIVES or (name.isupper() and before != "$")
        return spaced and found.start() == found.start("sign")
    if sign == ">":
        return before == "<" and "</" in found.string[found.end("sign") : found.end() + 4000]
    if found.string.startswith(
        "@", found.end("sign") + len((found["bare"] or "").partition("@")[0])
    ):
        return not (sign == ":" and before == "/")  # A URL's user, whose password has its own rule.
    return not sign == before == ":"  # As in an ARN.


def _is_quoted_secret(kind: str, name: str, sign: str, value: str, is_item: bool) -> bool:
    # In `"password: " + x + "!"` the quotes are the wrong way round.
    if value.startswith((" ", ",", ")", "+")) and " " in value[:3]:
        return False
    if is_item and (value.startswith("-") or value.count(" ") > 1):
        return False  # Code that declares an option goes on with another spelling, or its help.
    if sign.isspace() and value.startswith("="):
        return False
    in_prose = sign.startswith(" is") or (sign.isspace() and not name.startswith("-"))
    if in_prose and pattern(r"[ (\[]").search(value):
        return False
    return values.fits(kind, value) or _is_chosen_variable(name, sign, value)


@lru_cache(256)  # In JSON each value is judged twice, and transcripts repeat themselves.
def _is_bare_secret(kind: str, name: str, sign: str, value: str, shell: bool, after: str) -> bool:
    if kind == "password" and not sign.isspace() and values.is_jumble(value):
        return True
    if value.startswith(("--", "=", "|", ">")):
        return False
    if name.startswith("-") and (values.is_password_like(value) or values.is_uuid(value)):
        return True
    if not values.fits(kind, value):
        is_code = pattern(r"[\w.]+[(\[]|\w+\.\w|_|[A-Z_]+\Z").match(value)
        return not is_code and _is_chosen_variable(name, sign, value)
    if shell:
        next_word = sign.isspace() and values.is_name(value) and value.isalpha()
        return not (next_word or pattern(r"[\w.]+[(\[]|[a-z]+\.env\.").match(value))
    if values.is_code(value):
        # A plain word that ends a line of YAML is a password; in code a comma would follow.
        ends_line = after[:1] in ("", "\n", "\r", "\\")
        plain = pattern(r"[a-z][a-z-]{5,}").fullmatch(value) and not values.names_itself(value)
        plain = plain or (values.is_password_like(value) and not values.names_itself(value))
        is_setting = sign in (": ", "=", ">") or (sign == " = " and value.count("-") > 1)
        return bool(kind == "password" and is_setting and ends_line and plain)
    if sign.isspace():
        return values.looks_chosen(value)
    return len(value) >= 4 and value.isascii()


def _is_chosen_variable(name: str, sign: str, value: str) -> bool:
    """`JWT_SECRET=keyboard-cat`: in a `.env` file, people choose these too."""
    chosen = "SECRET" in name or name.endswith(("API_KEY", "_TOKEN", "PASSWORD"))
    one_word = len(value) >= 8 and " " not in value and value.isascii()
    return sign == "=" and name.isupper() and chosen and one_word and not values.is_stand_in(value)


def _trimmed(value: str, stops: str, shell: bool) -> str:
    for stop in stops:
        value = value.partition(stop)[0]
    if not shell:
        value = pattern(r"[,;&](?=[\w .]{1,40}[=:])|\)[.:\[)]").split(value, 1)[0]
    return value.rstrip(",;.)]}>")


def _may_name_value(data: bytes, at: int) -> bool:
    """Return False, quickly, for the many names that are a function's, a file's or a plain word."""
    if not (rest := bytes_pattern(_NAME_END).match(data, at)):
        return False
    if (
        bytes_pattern(_IN_CODE).match(data, rest.end())
        and b"alues" not in data[at : at + 300].lower()
    ):
        return False
    lead = data[max(0, at - 60) : at]
    name = (lead[len(lead.rstrip(names.CHARACTERS.encode())) :] + rest[0]).decode()
    if names.kind_of(name) or names.kind_of(name[1:]):  # The `n` of an escaped line end.
        return True
    in_structure = bytes_pattern(_CELL_END).match(data, rest.end())
    return bool(in_structure or b"alue" in data[max(0, at - 300) : at + 300])


# Most lack their first letter, which serves for either case.
_IN_NAMES = (
    "assword asswd assphrase _pass Pwd pwd requirepass masterauth -storepass -keypass ecret"
    " dbpass ailpass minpass tppass serpass ootpass -pass PWD edKey"
    " authString psk redential pikey iKey ionKey etKey ntKey ssKey teKey _key -key"
    " PASSW PASSPH _PASS DBPASS _PW PSK SECRET TOKEN _KEY APIKEY CREDENTIAL _AUTH _SALT"
)
# These are too common to look at without what follows them.
_AT_ENDS = [
    *("pw:", "pw=", "pass:", "_PAT=", "?key=", "&key=", "-token ", "I Key", "I key", "ss Key"),
    *(f"_auth{end}" for end in '=:"\\'),
    *(f"Key{end}" for end in ('"', "\\", "\n", "  ", " |")),
    *(f"oken{end}" for end in (*"=:\"'\\><,}|\t\n", " =", " :", "  ", " |", " │", " or ", " ?")),
]
RULES: list[Rule] = [(_IN_NAMES.split(), _named, _may_name_value), (_AT_ENDS, _named, None)]
