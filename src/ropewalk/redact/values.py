"""Whether a value is a secret, or only stands for one: a placeholder, a variable or other code."""

from ropewalk.redact.rule import pattern

_STAND_IN = (
    r"(?i)\A(?:[<{\[(]|\$[{(]|\$(?-i:[A-Z_][A-Z0-9_]*|[a-z_]+|\d)(?:\Z|[/:.$-])|\$env:|#\{"
    r"|%(?:\w+%|\(|[sdvq]\Z)|[~.]{0,2}/[\w.-]+/[\w./-]*\.\w+\Z|[~.]{1,2}/|(?-i:/[a-z]+/[a-z./_-]+\Z)"
    r"|[a-z]{2,8}://|arn:|env[:.(])"
    r"|\$[{(]|\{\{|\.\.\.|…|\*\*\*|xxxx|redacted|placeholder|example|dummy|change[_-]?me"
    r"|\w\(\)|(?:\b|_)your|[_-]here\Z|\{[a-z_.]+\}|%s\b"
    r"|\A(?:[~^]?\d+(?:\.\d+){2,}|0x[0-9a-f]{1,16}u?l*|\d+(?:_\d{3})+|\d+m?s|1<<\d+)\Z|&#?\w+;"
)
_WORDS = (
    "(?i:any|await|bearer|bool|boolean|bytes|default|empty|false|hidden|include|int|keyword|new"
    "|nil|no|none|null|number|object|off|omit|on|optional|required|same-origin|str|string|text"
    r"|true|undefined|unknown|unset|value|varchar|yes)\??"
)
_RUN = r"[a-z]+|[A-Z]+|\d+|[^A-Za-z\d]"
_JUDGED = 120  # Characters. The start of a long value tells enough.
_SAYABLE = (
    r"(?i)(?=...)(?=.*[aeiouy])(?!.*(?:[^aeiouy]{5}|q[^ul]|[jvz][^aeiouy])).*|i[dsn]|to|by|db"
)
_NAMES_ITSELF = r"(?i)pass|pwd|secret|token|key|credential"
# Algorithms, sizes, versions, files, e-mail addresses, decorators, hashes and UUIDs.
_TECHNICAL = (
    r"(?i)\A(?:sqlite|lib[a-z]+|latin|argon|base|pbkdf|pkcs|oauth|utf|ed|rfc|iso|cve)-?\d"
    r"|\A(?:u?int|float|python|v):?\d|(?:sha|aes)-?\d"
    r"|\A\d+(?:[.+-]\d*)*-?[a-z-]+\Z|\.[a-z]{1,5}\Z|/.*/|\A@[a-z]|\A[0-9a-f-]{32,}\Z|\A\$2[aby]\$"
)
# The ids in a transcript, checksums and public keys.
_PUBLIC = (
    r"\A(?:(?:toolu|srvtoolu|msg|req|call|resp|ses|prt|pk|price|cus)_|sha\d+-|AAAA|MII)"
    r"|-[0-9a-f]{32}"
)
_CLASSES = bytes(
    ord("a" if chr(byte).isalpha() and byte < 128 else "0" if byte in b"0123456789" else " ")
    for byte in range(256)
)


def is_jumble(value: str) -> bool:
    """As a password manager makes them: signs may stand anywhere in it, and mean nothing."""
    if not 10 <= len(value) <= _JUDGED or not pattern("[!-~]+").fullmatch(value):
        return False
    small, capital = sum(map(str.islower, value)), sum(map(str.isupper, value))
    if min(small, capital) < 2 or sum(map(str.isalnum, value)) < 0.65 * len(value):
        return False
    in_words = sum(map(len, pattern("[A-Z]?[a-z]{3,}|[A-Z]{4,}").findall(value)))
    return in_words < 0.5 * len(value) and len(pattern(_RUN).findall(value)) > 0.5 * len(value)


def is_stand_in(value: str) -> bool:
    """A placeholder, a reference to a variable, a path, or a word of the language."""
    return (
        not pattern("[A-Za-z0-9]").search(value)
        or bool(pattern(_WORDS).fullmatch(value))
        or bool(pattern(_STAND_IN).search(value[:_JUDGED]))
    )


def is_password(value: str) -> bool:
    """People choose passwords, so any literal is one, but for a label or a message."""
    if len(value) < 3 or is_stand_in(value):
        return is_jumble(value)
    words = pattern(r"(?:[^\W\d]|[ .,:'!?-]|[^\0-\x7f])+").fullmatch(value)
    return not (
        words and pattern(r"(?i)password|passphrase|passwd|\A(?:pass|pwd)\Z|\A | \Z").search(value)
    )


def is_literal(value: str) -> bool:
    """For a place where only a password can stand."""
    label = value.lower() in ("pass", "passwd", "password", "pwd", "token")
    return len(value) >= 3 and not label and (not is_stand_in(value) or is_jumble(value))


def is_generated(value: str) -> bool:
    """Keys and tokens come from a machine: they are long, and do not read as words."""
    if len(value) < 8 or " " in value or not value.isascii() or is_stand_in(value):
        return False
    if len(value) >= 20 and is_jumble(value):
        return True
    return not is_name(value.rstrip("=")) or (
        len(value) >= 20 and value.isalpha() and value.islower()
    )


def is_name(value: str) -> bool:
    """Reads as words, like `nextToken`, `config.s3_key` or `MAX_SIZE`."""
    value = value[:_JUDGED]
    if pattern(r"[a-z]\d+[a-z]+\d+[A-Za-z]").search(value):  # Digits in place of letters.
        return False
    word = r"sha\d{3}|(?:[A-Z]?[a-z]{1,20}+|[A-Z]{1,20}(?![a-z]))\d{0,2}+"
    if not pattern(rf"[_$@*&!]*+(?:(?:{word})(?:[_.:/?!-]|->)*+)++").fullmatch(value):
        return False
    # Random letters also fall into humps, but into short or unpronounceable ones.
    humps = [hump.rstrip("0123456789") for hump in pattern(word).findall(value)]
    odd = sum(len(hump) for hump in humps if not pattern(_SAYABLE).fullmatch(hump))
    mixed = len(value) >= 16 and pattern(r"[A-Za-z0-9]{12}").search(value)
    return not (mixed and (odd * 4 > len(value) or pattern("[0-9a-f]+").fullmatch(value)))


def is_code(value: str) -> bool:
    """For a value without quotes, in a place where an expression could stand."""
    if pattern(r"[\w.:$@&*!?>-]*+[(\[<{]").match(value) and not pattern(r"\d\D+\d").search(value):
        return True
    if pattern(r"[\w.]*+\(|[a-z_]\w*+\[\d*\Z|[\w.]+(?:Key|Token)\Z|os\.environ").match(value):
        return True
    if pattern(r"(?:this|self|[a-z_]+_\d)\.|/[\[^]").match(value):
        return True
    return is_name(value) and not (
        value.isalnum() and value[-1].isdigit() and not pattern(_NAMES_ITSELF).search(value)
    )


def is_call(value: str) -> bool:
    """Like `hash(salt` or `form[name`."""
    return bool(pattern(r"[A-Za-z_.]+[(\[][\w.]*[)\]]?\Z").match(value))


def names_itself(value: str) -> bool:
    """Like the second word of `password: hashed_password`."""
    return bool(pattern(_NAMES_ITSELF).search(value))


def looks_chosen(value: str) -> bool:
    """Like a password even among other words: letters, with digits or signs that no name has."""
    if len(value) < 6 or " " in value or is_stand_in(value) or pattern(_TECHNICAL).search(value):
        return is_jumble(value)
    if pattern(r"[a-z]+(?:-[a-z]{4,}){3,}").fullmatch(value):
        return True
    if is_name(value):
        return bool(pattern(r"[A-Za-z]+\d+!*").fullmatch(value))
    return bool(
        pattern("[A-Za-z].*[A-Za-z]").search(value) and pattern(r"[A-Z\d@#$%^&*]").search(value)
    )


def is_random(value: str) -> bool:
    """Like a key even among other words: long, and in an order of cases that no name has."""
    start = value[:_JUDGED]
    if len(start) < 20 or start.islower() or start.isupper():
        return False
    mixed = len(pattern(r"[a-z]+|[A-Z]+|\d+").findall(start)) * 3 > len(start)
    in_humps = sum(map(len, pattern(r"(?:\A|[A-Z])[a-z]{2,}").findall(start)))
    if not mixed or in_humps > 0.7 * len(start):
        return False
    return not (is_name(value) or is_stand_in(value) or pattern(_PUBLIC).search(value))


def is_hex(value: str) -> bool:
    """As long as a key, and so also as a hash."""
    return bool(pattern(r"(?:0x)?[0-9a-f]{32,}").fullmatch(value)) and len(set(value)) > 5


def mixes_digits(data: bytes, at: int) -> bool:
    """Whether a digit follows a letter soon after `at`, as it does in nearly every secret."""
    return b"a0" in data[at : at + 64].replace(b"\\n", b" ").translate(_CLASSES)
