"""Which names are those of a secret."""

from functools import lru_cache

from ropewalk.redact.rule import pattern

_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
_KEYS = (
    "access|account|admin|api|app|auth|client|consumer|crypto|deploy|encryption|hmac|jwt|license"
    "|master|private|secret|service|session|shared|sign|signing|subscription"
)
_ENDINGS = {
    "password": r"pass(?:word|wd|phrase)|(?:_|^|db|key|require|store)pass|(?:_|^)pwd?|masterauth",
    "secret": r"secret(?:_key|_key_base|_string)?|credentials?|_auth|_salt",
    "token": r"token|_pat",
    "key": rf"(?:{_KEYS})_?key(?:_data)?",
}
_VARIANT = r"_?\d+|_(?:prod|production|dev|staging|test|live|old|new|value|b64|base64|hex)"
# These may stand anywhere in a name, and some are often about other things.
_HINTS = {
    "password": r"pass(?:word|wd|phrase|code)|(?:_|^)(?:pass|pwd?|psk|rootpw)(?:_|$)",
    "secret": r"secret(?!ar)|credential|(?:_|^)auth$",
    "token": r"token(?:_|$)|login$|session_?id$|sessid$",
    "key": r"key(?:_|$)",
}
# These name a position or a public value.
_HARMLESS = (
    r"(?:page|next|continuation|cancel|cancellation|sync|[be]os|pad|unk|stop|design)_?token"
    r"|(?:pub|public|publishable|cache|storage|primary|foreign|sort|partition|idempotency|resource)_?key"
    r"|(?:_|^)(?:hash|hashed|digest|sha\d*|fingerprint|address|file|path|url|name|mint|encoding|mgr|manager)(?:_|$)"
    r"(?!.*(?:pass|secret|token|key))|(?<!session)_id$"
)


def ending_at(text: str, inside: int, end: int) -> tuple[str, str]:
    """The name that ends at `end`, and the character before it."""
    lead = text[max(0, inside - 60) : inside]
    start = inside - len(lead) + len(lead.rstrip(_CHARACTERS))
    if text.endswith("[REDACTED:", 0, start):
        return "", ""
    before = text[start - 1 : start]
    return text[start + (before == "\\") : end], before  # Less the `n` of an escaped line end.


@lru_cache(4096)
def kind_of(name: str) -> str:
    """The kind of secret that a thing of this name holds; empty for none."""
    snake = _snake(name)
    if name in ("PWD", "PASS"):  # The shell's folder, and a test's result.
        return ""
    for kind, ending in _ENDINGS.items():
        if pattern(rf"(?:{ending})(?:{_VARIANT})?\Z").search(snake):
            return kind
    return "key" if snake and name.endswith("_KEY") else ""


@lru_cache(4096)
def hint_of(name: str) -> str:
    """The kind of secret that a name or word speaks of; empty for none."""
    snake = _snake(name)
    return next((kind for kind, hint in _HINTS.items() if pattern(hint).search(snake)), "")


def _snake(name: str) -> str:
    """In snake case; empty if the name is a harmless one."""
    snake = pattern(r"(?<=[a-z0-9])(?=[A-Z])|[-. ]").sub("_", name).lower()
    return "" if pattern(_HARMLESS).search(snake) else snake
