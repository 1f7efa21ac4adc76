"""Literals given to a secret's name, in `.env` files, shell, YAML, JSON, XML, code and prose."""

from collections.abc import Iterator
from functools import lru_cache

from ropewalk.redact import values
from ropewalk.redact.rule import QUOTE, Look, Secret, pattern

_SPACE = r"(?:[ \t]|\\{1,8}+t){0,40}+"
_TYPE = r"(?::[ ]?&?[A-Za-z][\w.\[\]| ]{1,24}?(?= ?= ?\\*[\"'])| string(?= =))?"
# Kubernetes, and many a JSON list, give the name and the value a field each.
_VALUE_FIELD = rf",?(?:\s|\\{{1,8}}+[rn]){{1,40}}+(?:{QUOTE})?value(?:{QUOTE})?"
# A command line can be a list, in JSON, Python or YAML, with an option and its value an item each.
_BLANK = r"(?:\s|\\{1,8}+[rn])"
_NEXT_ITEM = rf"(?<=[\"'`]),{_BLANK}{{0,40}}+(?={QUOTE})|(?=\\|\r?\n){_BLANK}{{1,40}}+- "
_OPERATOR = rf"(?:{_VALUE_FIELD})?{_SPACE}(?::=|=>|\??=(?!=)|:(?!:)){_SPACE}"
_SIGN = rf"{_OPERATOR}|>| is:? | {{1,200}}+|(?P<item>{_NEXT_ITEM})"
_QUOTED = rf"b?(?P<quote>{QUOTE})(?P<quoted>(?:(?!(?P=quote)|\\++n)(?:\\[\"']|[^\n])){{0,4000}}+)"
_BARE = r"""(?:[^\s"'`\\]|\\{1,8}+/)"""
# No quote ends a bare value, so one can run over many names. Only a secret is read to its end.
_GLANCE = 64
_VALUE = rf"(?:{_QUOTED}|(?P<bare>{_BARE}{{1,{_GLANCE}}}+))"
_ASSIGNED = rf"(?P<rest>[\w-]{{0,60}}+)(?:{QUOTE}\]?|\*\*)?{_TYPE}(?P<sign>{_SIGN}){_VALUE}"

_NAME_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
_QUALIFIERS = (
    "access account admin api app auth client consumer crypto deploy encryption hmac jwt license "
    "master private secret service session shared sign signing subscription"
)
_KINDS = (
    ("password", r"(?:pass(?:word|wd|phrase)|(?:_|^)pass|_pwd?|^pwd)"),
    ("secret", r"(?:secret|credentials?|_auth|_salt|secret_key_base)"),
    ("token", r"(?:token|_pat)"),
    ("key", rf"(?:{_QUALIFIERS.replace(' ', '|')})_?key(?:_data)?"),
)
_SUFFIX = r"(?:_?\d+|_(?:prod|production|dev|staging|test|live|old|new|value|b64|base64|hex))?\Z"
# These name a position or a public value.
_HARMLESS = (
    r"(?:page|next|continuation|cancel|cancellation|sync|[be]os|pad|unk|stop|design)_?token"
    r"|(?:public|publishable|cache|storage|primary|foreign|sort|partition|idempotency)_key"
)


def rules() -> dict[str, Look]:
    """Each literal, with the look that it calls for. None has its first letter, for any case."""
    ends = ("=", ":", '"', "'", "\\", " =", " :=", "  ", ">")
    stems = ["assword", "asswd", "assphrase", "ecret_", "ecret is", "-secret "]
    stems += [
        stem + end
        for stem in ("oken", "ecret", "_pass", "_pwd", "redential", "_auth")
        for end in ends
    ]
    lower = [
        "-token ",
        "-token\n",
        "-secret\n",
        "oken is",
        "key is",
        "pikey",
        "Pwd=",
        "pwd=",
        "pass:",
        "?key=",
        "&key=",
    ]
    for qualifier in _QUALIFIERS.split():
        lower += [qualifier[-2:] + key for key in ("_key", "-key", "Key")]
    upper = [
        "PASSW",
        "PASSPH",
        "_PASS",
        "_PW",
        "SECRET",
        "TOKEN",
        "_KEY",
        "APIKEY",
        "CREDENTIAL",
        "_AUTH",
        "_SALT",
    ]
    return dict.fromkeys(
        [*stems, *lower, *upper, "_PAT=", "-Key", "API key", "API Key"], _assignment
    )


def member(name: str, value: str) -> list[Secret]:
    """All of a JSON string, if it is a secret by its name."""
    kind = _kind(name[-80:])
    fits = _is_argument if name.startswith("--") else _fits
    return [(0, len(value), kind)] if kind and fits(kind, value) and "\n" not in value else []


def _assignment(text: str, start: int, end: int) -> Iterator[Secret]:
    in_words = text[start:end] in ("API key", "API Key")
    found = pattern(_ASSIGNED).match(text, end if in_words else start + (text[start] in "?&"))
    if not found:
        return
    name, before = _name_at(text, found.start(), found.end("rest"))
    sign = ": " if "value" in found["sign"] else " " if found["item"] else found["sign"]
    in_query, prose = before in ("?", "&"), sign.startswith(" is")
    kind = _kind("api_key" if in_words or (name == "key" and (in_query or prose)) else name)
    if not kind or (sign == ">" and before != "<") or sign == before == ":":  # As in an ARN.
        return
    option = name.startswith("--")
    # A mere space assigns only to an option, in SQL, in a Dockerfile or in `.netrc`.
    spaced = option or name.isupper() or name == "password"
    placed = option if found["item"] else spaced and found.end("rest") == found.start("sign")
    if sign.isspace() and not placed:
        return
    variable = sign == "=" and name.isupper()
    if found["quote"]:
        at, value = found.start("quoted"), found["quoted"]
        closed = text.startswith(found["quote"], found.end()) or found.end() == len(text)
        # In `"password: " + x + "!"` the quotes are the wrong way round.
        secret = closed and _fits(kind, value) and not value.startswith((" ", ",", ")", "+"))
        if found["item"]:
            secret = closed and _is_argument(kind, value)
        elif (prose or sign.isspace()) and not option:
            secret = secret and not pattern(r"[ (\[]").search(value)
    elif found["bare"].endswith("..."):
        return
    else:
        # In the shell, a URL or a `.env` file, a word without quotes is still a literal.
        shell = option or in_query or variable or (before, sign) == (";", "=")
        stops = "&#" if in_query else "<" if sign == ">" else ";" if before == ";" else ""
        at, value = found.start("bare"), _trimmed(found["bare"], stops, shell)
        secret = _is_bare_secret(kind, value, sign, shell, text[at + len(value) : found.end() + 1])
    if secret or (variable and _is_env_secret(name, value, found["quote"])):
        if not found["quote"] and (whole := pattern(rf"{_BARE}{{1,4000}}+").match(text, at)):
            value = _trimmed(whole[0], stops, shell)
        yield at, at + len(value), kind


def _is_argument(kind: str, value: str) -> bool:
    """Code that declares an option follows it with another spelling, or with a line of help."""
    return _fits(kind, value) and not value.startswith("-") and value.count(" ") < 2


def _name_at(text: str, inside: int, end: int) -> tuple[str, str]:
    """The name that ends at `end`, and the character before it."""
    lead = text[max(0, inside - 60) : inside]
    start = inside - len(lead) + len(lead.rstrip(_NAME_CHARACTERS))
    before = text[start - 1 : start]
    return text[start + (before == "\\") : end], before  # Less the `n` of an escaped line end.


def _trimmed(value: str, stops: str, shell: bool) -> str:
    for stop in stops:
        value = value.partition(stop)[0]
    if not shell:
        value = pattern(r"[,;&](?=[\w ]{1,40}[=:])|\)[.:\[)]").split(value, 1)[0]
    return value.rstrip(",;.)]}")


def _is_bare_secret(kind: str, value: str, sign: str, shell: bool, after: str) -> bool:
    if not _fits(kind, value) or value.startswith(("--", "=", "|", ">")):
        return False
    if shell:
        option = sign.isspace() and values.is_name(value) and value.isalpha()
        return not (option or pattern(r"[\w.]+[(\[]|[a-z]+\.env\.").match(value))
    if values.is_code(value):
        # A plain word that ends a line of YAML is a password; in code a comma would follow.
        ends_line = after[:1] in ("", "\n", "\r", "\\")
        plain = pattern(r"[a-z][a-z-]{5,}").fullmatch(value) and not values.names_itself(value)
        return bool(kind == "password" and sign in (": ", "=") and ends_line and plain)
    if sign.isspace() or " is" in sign:
        return len(value) >= 6 and bool(pattern(r"(?=.*\d).*[A-Za-z]").match(value))
    return len(value) >= 4 and value.isascii()


def _is_env_secret(name: str, value: str, quoted: str | None) -> bool:
    """`JWT_SECRET=keyboard-cat`: people choose these too."""
    chosen = "SECRET" in name or name.endswith(("API_KEY", "_TOKEN", "PASSWORD"))
    code = not quoted and pattern(r"[\w.]+[(\[]|\w+\.\w|[A-Z_]+\Z").match(value)
    return (
        chosen and len(value) >= 8 and " " not in value and not (code or values.is_stand_in(value))
    )


def _fits(kind: str, value: str) -> bool:
    return values.is_password(value) if kind == "password" else values.is_generated(value)


@lru_cache(4096)
def _kind(name: str) -> str:
    snake = pattern(r"(?<=[a-z0-9])(?=[A-Z])|[-. ]").sub("_", name).lower()
    if name in ("PWD", "PASS") or pattern(_HARMLESS).search(snake):
        return ""
    for kind, ending in _KINDS:
        if pattern(ending + _SUFFIX).search(snake):
            return kind
    return "key" if name.endswith("_KEY") else ""
