"""Values that look like a secret, shortly after a word for one, in prose or in any syntax.

The link to the word is loose here, so the value has to speak for itself.
"""

from collections.abc import Iterator

from ropewalk.redact import names, values
from ropewalk.redact.rule import BLANK, NEWLINE, QUOTE, Rule, Secret, pattern

_REACH = 100
_NAME_END = r"[\w-]{0,60}+(?:\.[a-z]{1,20}(?= ))?"
# The group is a candidate. The rest passes over escapes and plain words.
_PASSWORD = (
    r"""\\++[nrt]|[A-Za-z][a-z]*+(?![\w$@#!%^&*+~-])|([\w$@#!%][\w$@#!%^&*+~?./-]{5,200}+)"""
)
_GENERATED = r"\\++[nrt]|([\w+/-]{20,4000}+(?:\.[\w-]{6,4000}+){0,3}={0,2})|[\w./+-]++"

_MARKS = rf"(?:[ \t:=|>*(?\]-]|<-|\\{{1,8}}+t|{QUOTE})"
_NEXT_LINE = rf"(?<=[:=(>|{{,-]) ?{NEWLINE}(?:```\w*+)?{BLANK}*+(?:\d+[→\t] *+)?"
_WRAPPER = r"(?i:[a-z]*value|default|[a-z]*str(?:ing)?(?:::from)?|/key|[fnu](?=\W)|\)\.\w+(?=\())"
_IN_CODE = rf"(?:{_MARKS}|{_NEXT_LINE}|[<{{,]|{_WRAPPER})++"
_WORDS = r"(?:'s)?(?:,? [\w@.'-]{1,30}+){0,7}?"
_LINK = r"(?:,? (?:is|was|be|to|as|now|it's|est|ist|es)| ?[:=→-]|[^\0-\x7f]{1,8})"
_OPENING = rf"(?:[ *]|{_NEXT_LINE}|{QUOTE})*+"
_LAST_WORD = rf"""(?:\A|{BLANK}|["'`])([^\s"'`\\]{{6,}}+)(?:{QUOTE})?\Z"""
_IS_A_NAME = r"""[(\[=]|:\S|\\*["']?: """
_NOT_SECRET = r"(?i)\b(?:commit|hash|sha\d*|id|digest|checksum|fingerprint|public|version|line)\b"


def _mention(text: str, start: int, end: int) -> Iterator[Secret]:
    if rest := pattern(_NAME_END).match(text, start):
        name, _ = names.ending_at(text, start, rest.end())
        if kind := names.hint_of(name):
            lead = text[max(0, rest.end() - len(name) - 9) : rest.end() - len(name)]
            yield from _value_after(text, rest.end(), kind, lead.rstrip("\\\"'#").endswith("("))


def _foreign_mention(text: str, start: int, end: int) -> Iterator[Secret]:
    return _value_after(text, end, "password")


def _value_after(text: str, at: int, kind: str, in_call: bool = False) -> Iterator[Secret]:
    candidates = pattern(_PASSWORD if kind == "password" else _GENERATED)
    for glimpse in candidates.finditer(text, at, at + _REACH):
        gap = text[at : glimpse.start()]
        found = glimpse[1] and _is_link(gap, in_call) and candidates.match(text, glimpse.start())
        if not found or pattern(_IS_A_NAME).match(text, found.end()):
            continue
        value = found[1].rstrip(".?*")
        if _fits(kind, gap, value):
            yield found.start(), found.start() + len(value), kind
            return


def _value_before(text: str, start: int, end: int) -> Iterator[Secret]:
    """As in "use ... as the password"."""
    named = pattern(r"(?: \w+){0,2}? (password|key|token|secret)\b").match(text, end)
    found = named and pattern(_LAST_WORD).search(text, max(0, start - 200), start)
    if named and found:
        chosen = named[1] == "password" and values.looks_chosen(found[1])
        if chosen or values.is_random(found[1]):
            yield *found.span(1), named[1]


def _is_link(gap: str, in_call: bool) -> bool:
    """Whether what stands between a word for a secret and a value can join the two."""
    if pattern(f"{_WORDS}{_LINK}?{_OPENING}").fullmatch(gap):
        return not pattern(_NOT_SECRET).search(gap)
    if not pattern(_IN_CODE).fullmatch(gap):
        return False
    in_list = "," in gap and not in_call and "value" not in gap.lower()
    is_literal = gap.endswith(('"', "'", "`", ">")) or not pattern(r"[(,{=?]").search(gap)
    return is_literal and not in_list


def _fits(kind: str, gap: str, value: str) -> bool:
    if values.is_random(value):
        return True
    # Any other value could be a word of the sentence, or a commit, unless "is" or the like leads.
    in_sentence = pattern(_WORDS + _OPENING).fullmatch(gap)
    if in_sentence and not pattern(f"(?:'s|{_WORDS}{_LINK})?{_OPENING}").fullmatch(gap):
        return False
    if kind != "password":
        return values.is_hex(value.rstrip("="))
    return values.looks_chosen(value) and not (gap.endswith("= ") and values.is_name(value))


def _names_a_secret(data: bytes, at: int) -> bool:
    return any(word in data[at : at + 40] for word in (b"password", b"key", b"token", b"secret"))


# Most lack their first letter, which serves for either case.
_IN_OTHER_LANGUAGES = "asswort|enha:|ontraseña|ot de passe|ароль|パスワード|密码|密碼|비밀번호"
_COMMON_WORDS = (
    "oken |oken.|oken:|oken=|oken(|oken\"|oken'|oken\\|oken<|oken*|oken_|TOKEN|ecret|SECRET"
    '|key|Key|KEY|auth:|auth=|auth"|auth\\|Auth:|AUTH|redential|ogin |essionid=|SESSID'
    "|pass |pass:|pass\"|pass'|pass\\|pass=|Pass |PASS=|pwd|PWD=|pw |pw:|pw=|PW=|psk"
)
RULES: list[Rule] = [
    (("assword", "asswd", "assphrase", "asscode", "PASSW"), _mention, None),
    (_IN_OTHER_LANGUAGES.split("|"), _foreign_mention, None),
    ((" as the", " as my", " is the", " is my"), _value_before, _names_a_secret),
    (_COMMON_WORDS.split("|"), _mention, values.mixes_digits),
]
