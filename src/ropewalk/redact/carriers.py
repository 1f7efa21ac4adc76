"""Secrets that are known by their place: in a URL, an HTTP header, SQL or a call that logs in."""

from collections.abc import Callable, Iterator
from functools import partial

from ropewalk.redact import values
from ropewalk.redact.rule import QUOTE, Rule, Secret, pattern

_TO_VALUE = rf"(?:{QUOTE}\]?)? ?(?:[:=]|,?(?= ?{QUOTE})) ?(?:{QUOTE})?"
_CREDENTIAL = r"((?:[\w.~+/=:|%-]|\\{1,8}+/){8,8000}+)(?![(\[])"
_SCHEME = r"(?:[A-Za-z][A-Za-z-]{1,20} +)?(?!AWS4-|Credential=)"
_QUOTED = rf"{QUOTE}((?:(?!{QUOTE})[^\n]){{1,200}}+){QUOTE}"
_USER = r"""[^\s/:"'\\?#\[]{0,100}+"""
# People leave `@` and `/` unescaped in a password, so it runs to the last `@`.
_USER_INFO = rf"""{_USER}:(?!\d{{1,5}}[/?#])((?:[^\s/"'`\\]|/(?!/)){{1,300}})@(?=[\w\[${{/])"""
_LONGEST_USER_INFO = 410
_COOKIE = r"""(?:; ?)?([\w.-]{1,80}+)=([^\s;"'`\\]{0,4000}+)"""
_TAB = r"(?:\t|\\{1,8}+t)"
_IN_COOKIE_JAR = rf"(?:\\*+t)?\d{{1,12}}+{_TAB}[\w.-]{{1,80}}+{_TAB}([^\s\"\\]{{1,4000}}+)"
_USER_AND_PASSWORD = (
    r"s?(?: (?:are|is|with|as|->):?|[:=*]{1,3}) [*`]{0,2}[\w.@-]{2,60}[*`]{0,2} ?[:/] ?[*`]{0,2}"
    r"""([^\s"'`\\]{5,99}[^\s"'`\\.,)*])"""
)

_LOG_IN_CALLS = ".login(|asicAuth(|auth=(|.getConnection(|Credential(|AndPassword("

_CONNECT_CALLS = "ogin(|onnect(|PDO(|Sequelize(|Auth(|auth.basic(|icate(|ignIn(|.begin(|bind("

# Literals, and what follows a literal. Its one group is the secret.
_PASSWORDS = (
    ("IDENTIFIED |' identified ", rf"(?i:(?:with \w+ )?by) {_QUOTED}"),
    (
        "-auth |-auth=|--user |--creds ",
        rf"""(?:{QUOTE})?[\w.@-]{{1,60}}+:(?!\d+\b|//)([^\s"'\\]+)""",
    ),
    (
        "USER ",
        r"""(?s)[\w.@-]{1,60}+.{0,200}?(?<!- )(?<![A-Z_])PASS ([^\s"'\\]++)(?! \S)""",
    ),  # FTP, POP3.
    (":5432:", r"""[\w*-]{1,63}:[\w*.-]{1,63}:([^\s"'\\]{1,200}+)"""),  # A line of `.pgpass`.
    (_LOG_IN_CALLS, rf"[^()\n]{{1,200}}?, ?{_QUOTED}\)"),
    ("bcrypt.hash(|bcrypt.hashSync(|bcrypt.hashpw(|Fernet(", f"b?{_QUOTED}"),
    ("SET PASSWORD FOR ", rf"\S{{1,200}}+ ?= ?(?:PASSWORD\()?{_QUOTED}"),
    ("MNEMONIC|nemonic", rf"{_TO_VALUE}([a-z]{{3,8}}(?: [a-z]{{3,8}}){{11,23}})"),
    ("jwt.sign(|jwt.verify(|jwt.encode(|jwt.decode(", rf"(?:\w+|{{[^}}\n]{{0,200}}}}), ?{_QUOTED}"),
)
_TOKENS = (
    ("uthorization|UTHORIZATION", rf"{_TO_VALUE}{_SCHEME}{_CREDENTIAL}"),
    ("add-mask::", _CREDENTIAL),
    ("earer ", rf"(?:{QUOTE} ?\+ ?{QUOTE})?{_CREDENTIAL}"),
    (
        "-Signature=|, Signature=|&sig=|?sig=|?code=|&code=|?appid=|&appid=",
        r"([\w%+/=-]{20,2000}+)",
    ),
)


def _following(
    kind: str, fits: Callable[[str], bool], source: str, text: str, start: int, end: int
) -> Iterator[Secret]:
    if (found := pattern(source).match(text, end)) and fits(found[1]):
        yield *found.span(1), kind


_password = partial(_following, "password", values.is_literal)
_token = partial(_following, "token", values.is_generated)
_chosen = partial(_following, "password", values.looks_chosen)


def _url(text: str, start: int, end: int) -> Iterator[Secret]:
    yield from _password(_USER_INFO, text, start, end)
    yield from _token(r"([\w-]{20,200}+)(?::|:x-oauth-basic)?@", text, start, end)


def _has_user(data: bytes, after_scheme: int) -> bool:
    at_sign = data.find(b"@", after_scheme, after_scheme + _LONGEST_USER_INFO)
    return at_sign >= 0 and data.find(b" ", after_scheme, at_sign) < 0


def _connection(text: str, start: int, end: int) -> Iterator[Secret]:
    """The password's place differs from call to call, but it follows the user's name."""
    for found in pattern(rf"{QUOTE}, ?(?={_QUOTED})").finditer(text, end, end + 200):
        if ")" not in text[end : found.start()] and _is_password_argument(found[1]):
            yield *found.span(1), "password"
            return


def _is_password_argument(value: str) -> bool:
    """The others are hosts, users and databases."""
    is_name = pattern(r"[:/]|\.[a-z]{2,}\Z|\A[a-z]+[_-][a-z\d]+\Z").search(value)
    return values.is_noise(value) or (values.may_be_password(value) and not is_name)


def _go_address(text: str, start: int, end: int) -> Iterator[Secret]:
    """`user:password@tcp(host)/database`"""
    found = pattern(r"""\w:([^\s"'`]+)\Z""").search(text, max(0, start - 200), start)
    if found and values.is_literal(found[1]):
        yield *found.span(1), "password"


def _has_equals_sign(data: bytes, at: int) -> bool:
    return b"=" in data[at : at + 90]


def _cookies(opening: str, text: str, start: int, end: int) -> Iterator[Secret]:
    found = pattern(opening).match(text, end)
    for _ in range(100):
        if not (found := found and pattern(_COOKIE).match(text, found.end())):
            return
        if found[1].lower() not in ("domain", "path", "max-age") and values.is_generated(found[2]):
            yield *found.span(2), "cookie"


RULES: list[Rule] = [
    *((literals.split("|"), partial(_password, source), None) for literals, source in _PASSWORDS),
    *((literals.split("|"), partial(_token, source), None) for literals, source in _TOKENS),
    (("identified by ",), partial(_chosen, _QUOTED), None),
    (_CONNECT_CALLS.split("|"), _connection, None),
    (("://", r":\/\/"), _url, _has_user),
    (("@tcp(",), _go_address, None),
    (("ookie",), partial(_cookies, rf"{_TO_VALUE}| "), _has_equals_sign),
    (
        ("TRUE\t", "TRUE\\", "ALSE\t", "ALSE\\"),
        partial(_following, "cookie", values.is_generated, _IN_COOKIE_JAR),
        None,
    ),
    ((" -b ",), partial(_cookies, QUOTE), None),
    (
        ("ogin", "redential", "creds", "log in"),
        partial(_chosen, _USER_AND_PASSWORD),
        values.mixes_digits,
    ),
]
