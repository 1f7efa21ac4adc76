"""Secrets that are known by their place: in a URL, an HTTP header or a command line."""

from collections.abc import Iterator
from functools import partial

from ropewalk.redact import values
from ropewalk.redact.rule import QUOTE, Look, Secret, pattern

_LONGEST_USER_INFO = 410
_TO_VALUE = rf"(?:{QUOTE}\]?)? ?(?:[:=]|,(?= ?{QUOTE})) ?(?:{QUOTE})?"
_CREDENTIAL = r"((?:[\w.~+/=:|%-]|\\{1,8}+/){8,8000}+)(?![(\[])"
_SCHEME = r"(?:(?i:bearer|basic|token|bot|api-?key|key|negotiate|ntlm|oauth|ssws) +)?(?!AWS4-)"
_ARGUMENT = rf"""(?:{QUOTE}((?:(?!{QUOTE})[^\n]){{1,200}}+)|([^\s"'`\\;|&-][^\s"'`\\]{{0,200}}+))"""
_SAME_COMMAND = r"(?:(?!\\n)[^\n|;&]){0,200}?"
_USER = r"""[^\s/:"'\\?#\[]{0,100}+"""
# People leave `@` and `/` unescaped in a password, so it runs to the last `@`.
_USER_INFO = rf"""{_USER}:(?!\d{{1,5}}[/?#])((?:[^\s/"'`\\]|/(?!/)){{1,300}})@(?=[\w\[${{/])"""

# Literals, and what follows a literal. The last group that matched is the secret.
_PASSWORDS = (
    (
        ":\\/\\/",
        _USER_INFO,
    ),
    ("mysql|mariadb", rf"{_SAME_COMMAND} -p{_ARGUMENT}"),
    ("sshpass", rf" -p ?{_ARGUMENT}"),
    ("redis-cli", rf"{_SAME_COMMAND} -a {_ARGUMENT}"),
    (
        "docker login|podman login|az login|oc login|registry login|mongosh",
        rf"{_SAME_COMMAND} -p {_ARGUMENT}",
    ),
    ("sqlcmd", rf"{_SAME_COMMAND} -P ?{_ARGUMENT}"),
    ("IDENTIFIED BY |identified by ", rf"""(?=\\*["']){_ARGUMENT}"""),
    ("-passin pass:|-passout pass:|-pass pass:|--requirepass |-storepass ", _ARGUMENT),
)
_TOKENS = (
    ("uthorization|UTHORIZATION", rf"{_TO_VALUE}{_SCHEME}{_CREDENTIAL}"),
    ("earer ", _CREDENTIAL),
    ("-Signature=|, Signature=|&sig=|?sig=", r"([\w%+/=-]{20,}+)"),
    ('auth"|auth\\', rf"""\\{{0,7}}+"?: ?{QUOTE}([A-Za-z0-9+/]{{16,4000}}+=*)"""),
)
_COOKIE = r"""(?:; ?)?([\w.-]{1,80}+)=([^\s;"'`\\]{0,4000}+)"""


def rules() -> dict[str, Look]:
    """Each literal, with the look that it calls for."""
    found: dict[str, Look] = {}
    for kind, table in (("password", _PASSWORDS), ("token", _TOKENS)):
        for literals, source in table:
            found |= dict.fromkeys(literals.split("|"), partial(_following, kind, source))
    cookies = ("ookie:", 'ookie"', "ookie'", "ookie\\", "--cookie ")
    return found | dict.fromkeys(cookies, _cookie_header) | {"curl ": _curl, "://": _url}


def member(name: str, value: str) -> list[Secret]:
    """The secrets in a JSON string that is the value of a header."""
    name = name.lower()
    if name in ("cookie", "set-cookie"):
        return list(_cookies(value, 0))
    if name in ("authorization", "proxy-authorization", "auth"):
        return list(_following("token", _SCHEME + _CREDENTIAL, value, 0, 0))
    return []


def _following(kind: str, source: str, text: str, start: int, end: int) -> Iterator[Secret]:
    if found := pattern(source).match(text, end):
        group = found.lastindex or 0
        if (values.is_literal if kind == "password" else values.is_generated)(found[group]):
            yield found.start(group), found.end(group), kind


def _url(text: str, start: int, end: int) -> Iterator[Secret]:
    if text.find("@", end, end + _LONGEST_USER_INFO) >= 0:
        yield from _following("password", _USER_INFO, text, start, end)
        yield from _following("token", r"([\w-]{20,200}+)(?::|:x-oauth-basic)?@", text, start, end)


def _curl(text: str, start: int, end: int) -> Iterator[Secret]:
    options = r"(?:\\+n|\\\r?\n|(?!curl )[^\n|]){0,400}?(?<=\s)"
    user = rf"""{options}(?:-u ?|--(?:proxy-)?user[ =])(?:{QUOTE})?{_USER}:([^\s"'`\\]{{1,200}}+)"""
    yield from _following("password", user, text, start, end)
    if jar := pattern(rf"{options}-b {QUOTE}").match(text, end):
        yield from _cookies(text, jar.end())


def _cookie_header(text: str, start: int, end: int) -> Iterator[Secret]:
    if opening := pattern(rf"ookie{_TO_VALUE}|--cookie (?:{QUOTE})?").match(text, start):
        yield from _cookies(text, opening.end())


def _cookies(text: str, at: int) -> Iterator[Secret]:
    for _ in range(100):
        if not (cookie := pattern(_COOKIE).match(text, at)):
            return
        at = cookie.end()
        if cookie[1].lower() not in ("domain", "path", "max-age") and values.is_generated(
            cookie[2]
        ):
            yield cookie.start(2), at, "cookie"
