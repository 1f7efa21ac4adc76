"""Literals given to a secret's name, in `.env` files, shell, YAML, JSON, XML and code."""

import re
from collections.abc import Iterator
from functools import lru_cache

from ropewalk.redact import names, values
from ropewalk.redact.rule import BLANK, NEXT_ITEM, QUOTE, Rule, Secret, pattern

_SPACE = r"(?:[ \t]|\\{1,8}+t){0,40}+"
_TYPE = r"(?::[ ]?&?[A-Za-z][\w.\[\]| ]{1,24}?(?= ?= ?\\*[\"'])| string(?= =))?"
# Kubernetes, and many a JSON list, give the name and the value a field each.
_VALUE_FIELD = rf",?{BLANK}{{0,40}}+(?:{QUOTE})?(?<!\w)value(?:{QUOTE})?"
_OPERATOR = rf"(?:{_VALUE_FIELD})?{_SPACE}(?::[=-]|=>|\??=(?!=)|:(?!:)){_SPACE}"
_SIGN = rf"{_OPERATOR}|>| is:? (?={QUOTE})| {{1,200}}+|(?P<item>{NEXT_ITEM})"
_QUOTED = rf"[br]?(?P<quote>{QUOTE})(?P<quoted>(?:(?!(?P=quote)|\\++n)(?:\\[\"']|.)){{0,4000}}+)"
_BARE = r"""(?:[^\s"'`\\]|\\{1,8}+/)"""
# No quote ends a bare value, so one can run over many names. Only a secret is read to its end.
_VALUE = rf"(?:{_QUOTED}|(?P<bare>{_BARE}{{1,64}}+))"
_ASSIGNED = rf"(?P<rest>[\w-]{{0,60}}+)(?:{QUOTE}\]?|\*\*)?{_TYPE}(?P<sign>{_SIGN}){_VALUE}"
# Besides options and names in capitals, as in SQL or a Dockerfile, these need no operator.
_DIRECTIVES = ("password", "requirepass", "masterauth")
_FOLDER = r"~?/[\w./ -]*\Z|[A-Za-z]:(?:[\\/]|\Z)"  # What `pwd` also stands for.


def _assignment(text: str, start: int, end: int) -> Iterator[Secret]:
    if not (found := pattern(_ASSIGNED).match(text, start + (text[start] in "?&"))):
        return
    name, before = names.ending_at(text, found.start(), found.end("rest"))
    in_query = before in ("?", "&")
    kind = "key" if name == "key" and in_query else names.kind_of(name)
    sign = ": " if "value" in found["sign"] else " " if found["item"] else found["sign"]
    if not kind or not _assigns(found, name, before, sign):
        return
    if name.lower() == "pwd" and pattern(_FOLDER).match(found["quoted"] or found["bare"] or ""):
        return
    if found["quote"]:
        at, value = found.start("quoted"), found["quoted"]
        closed = text.startswith(found["quote"], found.end()) or found.end() == len(text)
        if closed and _is_quoted_secret(kind, name, sign, value, bool(found["item"])):
            yield at, at + len(value), kind
        return
    # In the shell, a URL or a `.env` file, a word without quotes is still a literal.
    shell = in_query or name.startswith("--") or (sign == "=" and (name.isupper() or before == ";"))
    stops = "&#" if in_query else "<" if sign == ">" else ";" if before == ";" else ""
    at, value = found.start("bare"), _trimmed(found["bare"], stops, shell)
    after = text[at + len(value) : found.end() + 1]
    if not found["bare"].endswith("...") and _is_bare_secret(kind, name, sign, value, shell, after):
        whole = pattern(rf"{_BARE}{{1,4000}}+").match(text, at) or found
        yield at, at + len(_trimmed(whole[0], stops, shell)), kind


def _assigns(found: re.Match[str], name: str, before: str, sign: str) -> bool:
    if found["item"]:
        return name.startswith("--")
    if sign.isspace():
        spaced = name.startswith("-") or name.isupper() or name in _DIRECTIVES
        return spaced and found.end("rest") == found.start("sign")
    if sign == ">":
        return before == "<" and "</" in found.string[found.end("sign") : found.end() + 4000]
    return not sign == before == ":"  # As in an ARN.


def _is_quoted_secret(kind: str, name: str, sign: str, value: str, is_item: bool) -> bool:
    # In `"password: " + x + "!"` the quotes are the wrong way round.
    if value.startswith((" ", ",", ")", "+")) and " " in value[:3]:
        return False
    if is_item and (value.startswith("-") or value.count(" ") > 1):
        return False  # Code that declares an option goes on with another spelling, or its help.
    in_prose = sign.startswith(" is") or (sign.isspace() and not name.startswith("-"))
    if in_prose and pattern(r"[ (\[]").search(value):
        return False
    return _fits(kind, value) or _is_chosen_variable(name, sign, value)


@lru_cache(256)  # In JSON each value is judged twice, and transcripts repeat themselves.
def _is_bare_secret(kind: str, name: str, sign: str, value: str, shell: bool, after: str) -> bool:
    if kind == "password" and not sign.isspace() and values.is_jumble(value):
        return True
    if value.startswith(("--", "=", "|", ">")):
        return False
    if not _fits(kind, value):
        is_code = pattern(r"[\w.]+[(\[]|\w+\.\w|_|[A-Z_]+\Z").match(value)
        return not is_code and _is_chosen_variable(name, sign, value)
    if shell:
        next_word = sign.isspace() and values.is_name(value) and value.isalpha()
        return not (next_word or pattern(r"[\w.]+[(\[]|[a-z]+\.env\.").match(value))
    if values.is_code(value):
        # A plain word that ends a line of YAML is a password; in code a comma would follow.
        ends_line = after[:1] in ("", "\n", "\r", "\\")
        plain = pattern(r"[a-z][a-z-]{5,}").fullmatch(value) and not values.names_itself(value)
        return bool(kind == "password" and sign in (": ", "=", ">") and ends_line and plain)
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


def _fits(kind: str, value: str) -> bool:
    if kind == "password":
        return values.is_password(value)
    return values.is_generated(value) or (kind == "secret" and values.looks_chosen(value))


# Most lack their first letter, which serves for either case.
_LITERALS = (
    "assword|asswd|assphrase|_pass|Pwd|pwd|pw:|pw=|pass:|requirepass|masterauth"
    '|-storepass|-keypass|ecret|redential|_auth=|_auth:|_auth"|_auth\\|?key=|&key=|pikey|i_key|i-key|iKey|t_key|etKey|ntKey|ss_key|ssKey|te_key|teKey'
    "|oken=|oken:|oken\"|oken'|oken\\|oken =|oken :|oken  |oken>|-token |-token\n"
    "|PASSW|PASSPH|_PASS|DBPASS|_PW|SECRET|TOKEN|_KEY|APIKEY|CREDENTIAL|_AUTH|_SALT|_PAT="
)
RULES: list[Rule] = [(_LITERALS.split("|"), _assignment, None)]
