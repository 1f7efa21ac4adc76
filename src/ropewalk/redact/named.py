"""Secrets that are known by what they are given to: a name, a header, a URL or a command."""

from collections.abc import Iterator
from functools import lru_cache

from ropewalk.redact.rule import QUOTE, Look, Secret, pattern

_PASSWORDS = ("password", "passwd", "passphrase", "pass", "pwd")
_NAME = r"[\w.-]{0,60}+"
_SPACE = r"(?:[ \t]|\\{1,8}+t){0,40}+"
_ASSIGNED = (
    rf"(?P<rest>{_NAME})(?:{QUOTE}\]?)?(?P<sign>{_SPACE}(?::=|=>|=(?!=)|:(?!:)){_SPACE})"
    rf"(?:(?P<quote>{QUOTE})(?P<quoted>(?:(?!(?P=quote)|\\+n)[^\n]){{1,4000}}+)(?P=quote)"
    r"""|(?P<bare>[^\s"'`\\]{1,4000}+))"""
)


def rules() -> dict[str, Look]:
    """Each literal, with the look that it calls for."""
    names = ["assword", "asswd", "assphrase", "ecret", "_pass", "_pwd", "pi_key", "pi-key", "pikey"]
    names += ["oken" + sign for sign in ("=", ":", '"', "'", "\\", " =")]
    names += [name.upper() for name in names] + ["_KEY", "piKey", "uthorization"]
    return {**dict.fromkeys(names, _assignment), "://": _url}


def member(name: str, value: str) -> str:
    """The kind of secret that a quoted `value` is, given to `name`; or else ""."""
    kind = _kind(name)
    return kind if kind and _is_secret(value) else ""


def _assignment(text: str, start: int, end: int) -> Iterator[Secret]:
    found = pattern(_ASSIGNED).match(text, start)
    if found and (kind := _kind(text[max(0, start - 1) : found.end("rest")])):
        group = "quoted" if found["quote"] else "bare"
        if _is_secret(found[group]):
            yield found.start(group), found.end(group), kind


def _url(text: str, start: int, end: int) -> Iterator[Secret]:
    found = pattern(r"""[^\s/:"'\\]{0,100}+:([^\s/"\\]{1,300})@[\w\[]""").match(text, end)
    if found and found[1][0] not in "$<{[*":
        yield found.start(1), found.end(1), "password"


@lru_cache(4096)
def _kind(name: str) -> str:
    name = name.lower()
    if name.endswith(_PASSWORDS):
        return "password"
    return next((kind for kind in ("secret", "token", "key") if name.endswith(kind)), "")


def _is_secret(value: str) -> bool:
    return bool(pattern(r"(?=.*\d)(?=.*[A-Za-z])[^\s$<{\[(][^\s(\[]{5,}\Z").match(value))
