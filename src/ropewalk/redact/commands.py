"""Passwords in a command line, which may be one string or a list of words."""

import re
from collections.abc import Iterator
from functools import partial

from ropewalk.redact import values
from ropewalk.redact.rule import BLANK, NEWLINE, NEXT_ITEM, QUOTE, Rule, Secret, pattern

_WORD = r"""[^\s"'`\\]"""
_ARGUMENT = rf"(?:{QUOTE}(?![ ,])((?:(?!{QUOTE})[^\n]){{1,200}}+)|(?![;|&<>-])({_WORD}{{1,200}}+))"
_THEN = rf"(?: {{1,9}}+|=|(?:{QUOTE})?(?:{NEXT_ITEM}))"
# A command goes on over a line that ends in a backslash, a comma or a bracket, and in a YAML list.
_LINE_GOES_ON = rf"(?:[,\[]|\\{{1,8}}?){NEWLINE}|{NEWLINE} {{0,60}}+- |\\(?=[\"'])"
_ANY_WORDS = rf"(?>{_LINE_GOES_ON}|(?!\\n|&&)[^\n|;]){{0,300}}?"
_OPTION = rf"{_ANY_WORDS}(?:(?<=[\s\"'])|(?<=\\[nt]))"
_ANY_OPTION = r"-[akpuwNPU]|AUTH|auth|pass:"  # Each of the options below holds one of these.
_USER = rf"""(?:{QUOTE})?[^\s/:%"'`]{{0,100}}+"""
_NO_PASSWORD = r"\d+:\d+(?:/\w+)?|rint0?|rune|ath|erm"  # Of `docker run -p`, and of `find`.

_LOG_INS = "docker login|podman login|az login|oc login|cf login|registry login|\"login|'login"

# Programs, and what leads from one's name to its password.
_PROGRAMS = (
    ("mysql|mariadb|7z a |7z x |7z e |unrar ", f"{_OPTION}-p{_ARGUMENT}"),
    ("sshpass", f"{_THEN}(?:{QUOTE})?-p{_THEN}?{_ARGUMENT}"),
    (f"mongo|cqlsh|twine|{_LOG_INS}", f"{_OPTION}-p{_THEN}{_ARGUMENT}"),
    ("sqlcmd|mosquitto_|ipmitool|zip -", f"(?:(?<=-)|{_OPTION}-)P{_THEN}?{_ARGUMENT}"),
    ("redis-cli|valkey-cli", f"{_OPTION}(?:-a|AUTH|auth){_THEN}{_ARGUMENT}"),
    ("ldapsearch|ldapadd|ldapmodify|ldapwhoami|add-generic-", f"{_OPTION}-w{_THEN}{_ARGUMENT}"),
    ("openssl ", f"{_OPTION}(?:-k |pass:){_ARGUMENT}"),
    ("curl|http -", f"(?:(?<=-)a|{_OPTION}(?:-u|--user|--proxy-user)){_THEN}?{_USER}:({_WORD}+)"),
    ("smbclient|rpcclient", f"{_OPTION}-U{_THEN}?{_USER}%({_WORD}+)"),
    ("sqlplus |oracle:thin:", rf"(?:-\w+ )?\w{{1,60}}/({_WORD}{{1,200}}?)(?:@|{BLANK}|\Z)"),
    ("bundle config ", rf"(?:set )?(?:--\w+ )?[\w:/-]+\.[\w./-]+ ([\w%.-]+:(?!/){_WORD}+)"),
    ("ssh-keygen", f"{_OPTION}-[NP]{_THEN}{_ARGUMENT}"),
    ("add_user |net user ", rf"{_WORD}{{1,60}}+ (?!/|[a-z]+\b){_ARGUMENT}"),
    ("htpasswd -", rf"\w{{0,6}}b\w{{0,6}} (?:{_WORD}{{1,200}}+ ){{1,2}}{_ARGUMENT}"),
    ("SecureString ", rf"(?:-String )?(?={QUOTE}){_ARGUMENT}"),
)
# These read a password that is piped to them.
_READERS = ("sudo -S", "password-stdin", "--with-token", "chpasswd", "passwd --stdin", "secret set")
_PIPE = rf" ?\||{NEWLINE}\++ "  # A shell's trace prints each command of a pipe on its own line.
_PIPED = rf"(?:echo|printf) (?:-n |{QUOTE}%s{QUOTE} )?{_ARGUMENT}(?:{QUOTE})?(?:{_PIPE})[^|\n]*\Z"
# An entry of `.netrc`, on one line or several.
_FIELD = rf"{BLANK}{{1,40}}+(?!(?:and|or) ){_WORD}{{1,200}}+"
_NETRC = (
    rf"(?:{_FIELD})??(?:{BLANK}{{1,40}}+(?:login|account|port){_FIELD}){{1,3}}"
    rf"{BLANK}{{1,40}}+password{BLANK}{{1,40}}+{_ARGUMENT}"
)


def _netrc(text: str, start: int, end: int) -> Iterator[Secret]:
    if found := pattern(_NETRC).match(text, start + len("machine"), end + 1000):
        yield from _password(found)


def _following(source: str, text: str, start: int, end: int) -> Iterator[Secret]:
    if _OPTION in source and not pattern(_ANY_OPTION).search(text, end - 1, end + 1000):
        return  # Walking the line to find that out would take far longer.
    if found := pattern(source).match(text, end, end + 1000):
        # A program's name can also stand in a sentence, before another program's option.
        is_run = pattern(r"(?s)(?!\w*,? [a-z]+ )|.* -u").match(found[0])
        if is_run or values.looks_chosen(found[found.lastindex or 0]):
            yield from _password(found)


def _after_user(text: str, start: int, end: int) -> Iterator[Secret]:
    """Whatever the program, `-p` after a user's name is a password, a port or a path."""
    if found := pattern(rf"{_WORD}{{1,100}}+ +-[pP] ?{_ARGUMENT}").match(text, end):
        value = found[found.lastindex or 0]
        if values.may_be_password(value) or values.is_noise(value):
            yield from _password(found)


def _quoted(text: str, start: int, end: int) -> Iterator[Secret]:
    """Whatever the program, a jumble of signs after `-p` is no port and no path."""
    found = pattern(r"([^'\"\s/]{10,64})'").match(text, end)
    if found and values.is_jumble(found[1]) and values.is_noise(found[1]):
        yield from _password(found)


def _piped(text: str, start: int, end: int) -> Iterator[Secret]:
    if found := pattern(_PIPED).search(text, max(0, start - 300), start):
        yield from _password(found)


def _has_password_option(data: bytes, at: int) -> bool:
    return b" -p" in data[at : at + 110].lower()


def _password(found: re.Match[str]) -> Iterator[Secret]:
    group = found.lastindex or 0
    value = found[group].removesuffix(";")
    if values.is_literal(value) and not pattern(_NO_PASSWORD).fullmatch(value):
        yield found.start(group), found.start(group) + len(value), "password"


RULES: list[Rule] = [
    *((names.split("|"), partial(_following, source), None) for names, source in _PROGRAMS),
    (_READERS, _piped, None),
    ((" -p '",), _quoted, None),
    ((" -u ", " -U ", "--user ", "--username "), _after_user, _has_password_option),
    (("machine ", "default login"), _netrc, None),  # The two words are equally long.
]
