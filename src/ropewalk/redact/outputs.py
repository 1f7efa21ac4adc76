"""The secrets in a text whose source speaks of them. The surer it is, the plainer they may be."""

from collections.abc import Iterator

from ropewalk.redact import encodings, names, values
from ropewalk.redact.rule import mask_markers, pattern
from ropewalk.redact.sources import HOLDS, IS, MENTIONS, Source

_MAX_LINE = 1500
_MAX_OUTPUT = 200_000
_PUBLIC_KEY = r"(?s)-BEGIN [A-Z ]*(?:PUBLIC KEY|CERTIFICATE|SIGNATURE).*?(?:-END |\Z)"
# Hex, a pass phrase, a wallet's seed, an app password and a cluster's token.
_SHAPES = (
    r"[0-9a-f]{16,}|[0-9A-F]{20,}(?<!\A.{40})|[A-Za-z]{3,}(?:-[A-Za-z]{3,}){3,}-?\d*"
    r"|[a-z]{3,8}(?: [a-z]{3,8}){11,23}|[a-z]{4}(?: [a-z]{4}){3}|[a-z\d]{6}\.[a-z\d]{16}"
)
_CODE = r"(?=.*\d)(?=.*[A-Za-z])(?:\w{4}(?:-\w{4}){1,5}|\w{5}(?:-\w{5}){1,4})"
_GETTING_IN = (
    r"\b(?:(?:log|sign|get) ?[io]n|creds?|credentials?|account|ssh|sudo|wi-?fi|unlock)\b|@\w+\."
)
_AFTER_USER = (
    r"""(?: ?/ ?|:|\b(?:with|and|is|use|using|try|pw) )[`"']?"""
    r"""([^\s`"',/]{7,60}[^\s`"',.?)/])(?![^\s`"',.?)])"""
)
_PHRASE = r"""(?:=|: +)["']?([a-z]{3,9}([ -])[a-z]{3,9}(?:\2[a-z]{3,9}){2,})["']?,?\Z"""
_GRAMMAR = r"\b(?:no|not|is|was|has|the|and|for|with|from|this|that|are|your)[ -]"
_NAMED = (
    r"(?i)(?:(?<!idempotency.)key\d?|token|secret|auth\w*|hmac|session|pass\w*|pwd)"
    r"\W+(?:[A-Z]+ +)?\Z"
)
_LOGIN_LINE = r"[\w.*/-]+:(?:\d{2,5}|\*):[\w.*-]+:[\w.*@-]+:(\S+)"  # Host, port, database, user.
_LINE_NUMBER = r"\A *\d+(?:[\t→]|: )"
_WORD = r"""[^\s"'`,;:=|│<>(){}\[\]\\]{8,}+(?:={1,2}(?![\w"']))?"""
_PLAIN = r"(?:[A-Z]?[a-z]{2,}+|[/._-])*+|[A-Z_$]++|[\d./-]++"
_GOES_ON = r"""["']?(?:: |=|\()"""
_FIELDS = (
    r"(?:[a-z\d_.-]{3,}|[A-Z\d_]{3,}|[A-Za-z][a-z]{3,}\w*)(?:=[^=]|[:|,;])|[{\[].*[\"'\]}],?\Z"
)
_STATUS = (
    r"(?i)ok|set|done|success\w*|(?:un|not_?|in)?(?:set|valid|found|defined|configured)|missing"
    r"|present|exists|error|fail\w*|pass\w{0,4}|\w+ed|\d{1,4}|n/a|opaque|y|n|sure|skip|continue"
)
# What a command is fed, or given as a value.
_FED = (
    r"""(?:\A(?:echo|printf)(?: -n| ["']?%s(?:\\n)?["']?)?|<<<|--(?:value|body|data)=?)"""
    r""" *(?:"([^"$]+)"|'([^']+)'|([^\s$"']+))"""
)


def secrets(source: Source, text: str) -> Iterator[str]:
    """Yield the secrets in an output or a file from this source."""
    text = pattern(f"{_PUBLIC_KEY}|{encodings.COLOUR}").sub("", mask_markers(text[:_MAX_OUTPUT]))
    lines = [pattern(_LINE_NUMBER).sub("", line).strip() for line in text.split("\n")]
    lines = [line for line in lines if line]
    # Many lone words are a list of names, unless they are keys or recovery codes.
    level = min(source.level, IS if len(lines) == 1 else HOLDS if len(lines) <= 5 else MENTIONS)
    for line in lines:
        lone = line[1:-1] if pattern(r"""(["'])[^"']*\1""").fullmatch(line) else line
        is_code = source.level > MENTIONS and (
            values.is_hex(lone) or pattern(_CODE).fullmatch(lone)
        )
        if is_code or _is_whole_secret(lone, level):
            yield lone
        else:
            for value in _in_line(line, source.level):
                if not names.is_public(names.heading_above(text[:4000], text.find(value, 0, 4000))):
                    yield value


def arguments(source: Source, statement: str) -> Iterator[str]:
    """Yield the secrets that a command about secrets is given."""
    for value in map("".join, pattern(_FED).findall(statement)):
        if _is_whole_secret(value, HOLDS) or (source.level == IS and values.is_distinctive(value)):
            yield value
    before, _, last = statement.rstrip("\"'").rpartition(" ")
    if values.is_hex(last := last.lstrip("\"'")) and not names.is_public(before):
        yield last
    yield from _in_line(statement, MENTIONS)


def logins(prompt: str) -> Iterator[str]:
    """Yield the passwords that a person gives in passing, in a sentence about getting in."""
    if len(prompt) > _MAX_LINE:
        return
    for sentence in pattern(rf"(?i)(?:{_GETTING_IN})[^\n]{{0,150}}").findall(prompt):
        for value in pattern(_AFTER_USER).findall(sentence):
            is_hash = pattern(r"[a-f\d]+").fullmatch(value)
            if values.is_password_like(value) and not is_hash:
                yield value


def _is_whole_secret(line: str, level: int) -> bool:
    if len(line) > _MAX_LINE or pattern(_FIELDS).match(line) or not line.isprintable():
        return False
    if values.is_noise(line) or values.is_password_shaped(line):
        return True
    if level == MENTIONS or line.startswith("#") or values.is_stand_in(line):
        return False
    if level == IS and pattern(r"\S+|[a-z]+(?: [a-z]+){3,}").fullmatch(line):
        is_message = (
            line.isupper() or pattern(_GRAMMAR).search(line) or pattern(_STATUS).fullmatch(line)
        )
        return len(line) >= 4 and not is_message
    if pattern(_SHAPES).fullmatch(line):
        return not names.hint_of(line.replace(" ", "_"))
    return values.is_uuid(line) or values.is_jumble(line) or _is_likely(line)


def _in_line(line: str, level: int) -> Iterator[str]:
    """Yield the words of a line that look like secrets, unless a label says what else they are."""
    for found in pattern(_WORD).finditer(line, 0, 4000):
        value, before = found[0].rstrip("."), line[max(0, found.start() - 60) : found.start()]
        if pattern(_PLAIN).fullmatch(value) or pattern(_GOES_ON).match(line, found.end()):
            continue
        if not before and line.startswith(" | ", found.end()):
            before = "|"  # The first cell of a row.
        is_named = names.is_public(before) or (values.is_hex(value) and names.is_thing(before))
        if _stands_as_secret(value, before, level) and not is_named:
            yield value
    phrase = level > MENTIONS and pattern(_PHRASE).search(line[-200:])
    if phrase and not pattern(_GRAMMAR).search(phrase[1]) and not names.hint_of(phrase[1]):
        yield from () if names.is_public(line[: -len(phrase[0])][-60:]) else (phrase[1],)
    if level > MENTIONS and (login := pattern(_LOGIN_LINE).fullmatch(line)):
        yield from filter(values.is_literal, login.groups())
    label, colon, last = line.rpartition(": ")
    if colon and values.is_noise(last) and not names.is_public(label[-60:]):
        yield last  # It may hold any sign.


def _stands_as_secret(value: str, before: str, level: int) -> bool:
    if pattern(r"(?:://|arn:)\S*\Z").search(before + value[:2]):
        return False
    if values.is_hex(value) or values.is_uuid(value):
        if pattern(_NAMED).search(before):
            return True
        if values.is_uuid(value) or pattern(r"""["' ]\w{1,6}:\Z""").search(before):  # A checksum.
            return False
    elif values.is_noise(value) or values.is_password_shaped(value):
        return True
    is_value = level > MENTIONS and pattern(r"""(?:[=:|│\t"']|  ) *\Z""").search(before)
    return bool(is_value) and (values.is_hex(value) or _is_likely(value))


def _is_likely(word: str) -> bool:
    is_encoded = len(word) % 4 == 0 and len(word) >= 12 and encodings.decode_base64(word)
    is_random = word.isalnum() and values.is_random(word)
    return bool(is_encoded) or is_random or values.is_password_like(word)
