"""What may stand between a word for a secret and the secret itself: the gap."""

from ropewalk.redact.rule import BLANK, NEWLINE, QUOTE, pattern

# A line that ends in one of these marks goes on, perhaps in a fence or a numbered listing.
_NEXT_LINE = rf"(?<=[:=(>|{{,-]) ?{NEWLINE}(?:```\w*+)?{BLANK}*+(?:\d+[→\t] *+)?"

# In a sentence: a few words, a link such as "is" in any script, and an opening quote.
WORDS = r"(?:'s)?(?:,? [\w@.'()-]{1,30}+){0,9}?"
_LINK = r"(?:,? (?:is|was|be|to|as|now|it's|est|ist|es)| ?[:=→-]|[^\0-\x7f]{1,8})"
_OPENING = rf"(?:[ *]|{_NEXT_LINE}|{QUOTE})*+"
_OTHER_SUBJECT = (
    r"(?i)\b(?:commit|hash|sha\d*|id|digest|checksum|fingerprint|public|address|version|line"
    r"|field|form|input|page|policy|validation|bug|fix|change(?= is))\b"
    r"|\w (?:to|as) \Z(?<!set to )(?<!changed to )"
)

# In code: marks, and names that only wrap a value, as in `: SecretStr = SecretStr("`.
_MARK = rf"[ \t:=|>*(?\]<{{,-]|\\{{1,8}}+t|{QUOTE}"
_WRAPPER = (
    r"(?i:[a-z]*value|default|send(?:line)?|[a-z]*str(?:ing)?(?:::from)?|/key|[fnsu](?=\W)"
    r"|\)\.\w+(?=\())"
)
_CODE = rf"(?:{_NEXT_LINE}|{_MARK}|{_WRAPPER})++"


def joins(gap: str, in_call: bool) -> bool:
    """Whether the gap can lead to the secret. `in_call`: the word is a call's first argument."""
    if pattern(f"{WORDS}{_LINK}?{_OPENING}").fullmatch(gap):
        return not changes_subject(gap)
    if not pattern(_CODE).fullmatch(gap):
        return False
    in_list = "," in gap and not in_call and "value" not in gap.lower()
    is_literal = gap.endswith(('"', "'", "`", ">")) or not pattern(r"[(,{=?]").search(gap)
    return is_literal and not in_list


def is_loose(gap: str) -> bool:
    """Words with no "is" or the like at their end, so that any word of the sentence may follow."""
    linked = pattern(f"(?:'s|{WORDS}{_LINK})?{_OPENING}").fullmatch(gap)
    return not linked and bool(pattern(WORDS + _OPENING).fullmatch(gap))


def changes_subject(gap: str) -> bool:
    """As in "the password field is" and "the key commit is"."""
    return bool(pattern(_OTHER_SUBJECT).search(gap))
