"""What a command, a file's path or a question tells about the text that it leads to.

A source speaks of secrets by its words, whichever tool it runs. `outputs` then finds the values.
"""

from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from ropewalk.redact import names
from ropewalk.redact.rule import mask_markers, pattern

_HEAD = 1500  # Of a command. What follows is a file's text, or a script.
_CUES = (
    "pass|_pw|pwgen|secret|token|key|cred|vault|env|rand -|urandom|randomb|random_b|secure"
    "|crypt|base64 -|psk|salt|netrc|npmrc|pypirc|tfvars|tfstate|nstring|n-string|n_string|mnemonic"
    "|op://|sops|gpg|sensitive|userlist|diceware|_auth|_pat "
    "|auth-s|recovery|-codes|_codes|otp|unseal| login "
)
_NO_CUES = "_tokens tokeniz passe passi bypass venv envel keyw keyb monkey"  # Each hides a cue.
# Words for a place where secrets are kept, or for making one.
_KEEPS = (
    r"(?:^|_)(?:secrets?|passwords?|passwd|tokens?|(?:api|access)?keys|credentials?|creds|\w*vault"
    r"|key(?:chain|ring|store)|decrypt\w*|sops|sensitive|(?:pg|ht)pass\w*|netrc|npmrc|pypirc"
    r"|tfvars|tfstate|connection_?strings?|mnemonic|secure_string"
    r"|(?:recovery|backup)_codes?|t?otp|auth_string|userlist|secretsmanager)(?:_|$)"
)
_MAKES = (
    r"\b(?:rand(?= +-)|u?random(?:Bytes|_bytes)|urandom|token_(?:hex|urlsafe)|SecureRandom"
    r"|(?:pw|pass|key|secret)gen|gen(?:erate)?[_:-]?(?:key|psk|secret|pass)|key:generate|diceware)"
)
_DUMPS = (
    r"(?:^|[ /'\"])(?:\.env(?:rc|\.(?!example|sample|template|dist)[\w.]+)?|\w+\.env|environ)"
    r"(?![\w.-])|\b(?:printenv|env) *(?:$|\|)|base64 +(?:-[dD]|--decode)|\bop://|^ *(?:go)?pass +\w"
    r"|\bgpg .*-d\b"
)
_CODE_FILE = (
    r"\.(?:[cm]?[jt]sx?|py|rb|go|rs|java|kt|swift|c|h|cc|cpp|cs|php|exs?|vue|svelte|s?css|html"
    r"|mdx?|rst|lock(?:\.\w+)?|sum|snap|svg|bats|pub|tf|proto|ipynb)(?::\d+)?\Z"
)
# These print names, history or verdicts, whatever their arguments speak of.
_PRINTS_NO_VALUES = (
    r"(?:cd|ls|ll|find|fd|tree|wc|du|stat|file|test|\[|mkdir|touch|rm|mv|cp|ln|chmod|chown|which"
    r"|for|export|source|unset|\w*sum|man|git(?! (?:config|cred))|jj|gh (?:pr|issue|run|search)"
    r"|pytest|cargo|go (?:test|vet|build)"
    r"|(?:npm|pnpm|yarn|bun|pip) (?:test|i|install|add|view))(?: |$)"
)
# These may be given a secret, but print only the id of what they made.
_PRINTS_ID = (
    r"(?:sudo )?(?:docker|podman) (?:run .*?(?<= )(?:-[it]*d[it]*|--detach) |(?:\w+ )?create )"
)
_LISTS_FILES = ("ls", "find", "fd", "tree", "du", "mkdir", "mktemp", "cd")
_SEARCH = r"(?:[ef]?grep|rg|ag) "
_FIELD_ASKED = r"""(?:--query|--jq|jq -r|jsonpath|-field|--format)[ =]["']?([^\s|]+)"""
_CUTS_OUT = r"\| *(?:cut|awk|sed) |\A\w+ -\w*o"
# A secret that a command is given says nothing about what it prints.
_GIVEN = (
    r"""(?:-H|--header|-m|--message|--title|--body) +(?:"[^"]*"|'[^']*')|\b[A-Z_]+=\S+"""
    r"|--(?!show|with|print|reveal|decrypt)[\w-]*(?:token|password|key|secret)[ =](?!-)\S+|>>? *\S+"
)
_STATEMENT = r"""(?:[^"';&|\n]++|"(?:[^"\\]|\\.)*+"|'[^']*+'|(?<!\|)\|(?!\|)|["'])++"""
_HERE_DOCUMENT = r"""(?s)<<-? *["']?(\w+)["']?.*?(?:\n\s*\1\b|\Z)|@["']\r?\n.*?(?:\n["']@|\Z)"""


# How surely a text holds secrets, and so how plain a value in it may be.
NAMES, MENTIONS, HOLDS, IS = range(-1, 3)


class Source(NamedTuple):
    """What a text is expected to hold. It is stored, so it has no word of the command."""

    level: int
    kind: str


def is_worth_reading(texts: Iterable[str]) -> bool:
    """Return False, quickly, for a call whose name and arguments have no word about secrets."""
    heads = [text[:_HEAD] for text in texts]
    if not _has_cue(" ".join(heads)):
        return False
    return not any(" " not in head and pattern(_CODE_FILE).search(head[-12:]) for head in heads)


def lists_files(command: str) -> bool:
    """Return True if a command takes and prints only files' names, however random they look."""
    runs_more = (*";&|`$(\n", " -exec", " -x", " -X")
    return command.partition(" ")[0] in _LISTS_FILES and not any(x in command for x in runs_more)


def of_command(command: str) -> Source | None:
    """Return what a command line prints, if that is a secret or a listing of them."""
    statements = [s for s in _statements(command) if not pattern(_PRINTS_NO_VALUES).match(s)]
    found = [source for source in map(_of_statement, filter(_has_cue, statements)) if source]
    if not found:
        return None
    others = [s for s in statements if not pattern(r"(?:echo|sleep)(?: [^$]*)?\Z").match(s)]
    source = max(found, key=lambda source: source.level)
    return source if len(others) <= len(found) else source._replace(level=MENTIONS)


def of_path(path: str) -> Source | None:
    """Return what a file holds, if its name or its folder's says that it is for secrets."""
    *folders, name = path.replace("\\", "/").split("/")
    if not name or pattern(_CODE_FILE).search(name) or pattern(r"example|sample").search(name):
        return None
    stem = pattern(r"\.(?:txt|secret|raw)\Z").sub("", name).lstrip(".")
    folder = "".join(folders[-1:]).lstrip(".")
    if kind := _kind(stem):
        return Source(IS if kind == "password" else HOLDS, kind)
    if _keeps(folder) and "." not in stem:
        return Source(IS if folder == "secrets" else HOLDS, "secret")
    is_store = _keeps(name) or _keeps(folder) or pattern(_DUMPS).search(name)
    return Source(HOLDS, "secret") if is_store else None


def of_tool(name: str, arguments: Iterable[str]) -> Source | None:
    """Return what a tool of any other kind gives, by its name and its short arguments."""
    words = [mask_markers(text) for text in arguments if len(text) < 200 and " " not in text]
    return _of_words([name.rpartition("__")[2], *words])


def of_question(reply: str) -> Source | None:
    """Return what the answer will be, if a reply ends by asking for a secret."""
    last = mask_markers(reply[-300:]).rstrip().rpartition("\n")[2]
    asks = r"(?i)\b(?:what|paste|provide|send|share|give|enter|need|tell)\b[^.?!]{0,80}?"
    named = r"\b(password|passphrase|token|secret|(?<!issue )(?<!public )key|credential|pin)s?\b"
    if _has_cue(last) and (found := pattern(asks + named).search(last)):
        return Source(HOLDS, _kind(found[1].lower()) or "secret")
    return None


def pasted_commands(text: str) -> Iterator[tuple[Source, str]]:
    """Yield the outputs in a copy of a terminal, where a command follows the shell's prompt."""
    if "$ " in text or "% " in text or "❯ " in text:
        _, *rest = pattern(r"(?m)^[^\n$%]{0,60}?[$%❯] (\S.*)\n").split(text)
        for command, output in zip(rest[::2], rest[1::2], strict=True):
            if source := of_command(command):
                yield source, output.partition("```")[0]


def statements_about_secrets(command: str) -> Iterator[tuple[Source, str]]:
    """Yield the parts of a command line that may be given a secret."""
    for statement in filter(_has_cue, _statements(command)):
        if not pattern(f"{_PRINTS_NO_VALUES}|{_SEARCH}").match(statement):
            words = pattern(r"[\w./:@-]+").findall(statement)
            if source := _of_words(words):
                yield source, statement
            elif "login" in words:
                yield Source(MENTIONS, "token"), statement


@lru_cache(4)
def _statements(command: str) -> list[str]:
    head = pattern(_HERE_DOCUMENT).sub("", mask_markers(command[:_HEAD])).replace("\\\n", " ")
    statements = pattern(_STATEMENT).findall(head)
    return [one for statement in statements if (one := statement.strip(" ({")) and one[0] != "#"]


def _of_statement(statement: str) -> Source | None:
    if statement.count("\n") > 5:
        return None  # A script's words say little of what it prints.
    if pattern(_PRINTS_ID).match(statement):
        return None
    if pattern(_MAKES).search(statement):
        return Source(HOLDS, "secret")
    if pattern(r"(?:echo|printf) [^|(]*\Z").match(statement):
        words = pattern(r"\$\{?(?:env:)?(\w+)").findall(statement)
    elif pattern(_SEARCH).match(statement) and not pattern(_CUTS_OUT).search(statement):
        # A search prints whole lines, with their names, so only the file tells more.
        search = pattern(r"""(?:[^|"']|"[^"]*"|'[^']*')*""").findall(statement)[0]
        file = None if search.rstrip()[-1] in "\"'" else of_path(search.split()[-1])
        return file._replace(level=min(file.level, HOLDS)) if file else None
    else:
        asked = pattern(_GIVEN).sub(" ", statement)
        words = pattern(r"(?<![$\w{])[\w./:@-]+|(?<=\{)\.[\w.-]+|(?<=\$env:)\w+").findall(asked)
        words += pattern(r"(?:echo|printf)[^|]*?\$\{?(\w+)").findall(asked)
    if (field := pattern(_FIELD_ASKED).search(statement)) and names.is_public(field[1]):
        return None
    source = _of_words(words)
    if source and pattern(r"\| *(?:wc|\w*sum)\b|--help").search(statement):
        return None
    return source or (Source(HOLDS, "secret") if pattern(_DUMPS).search(statement) else None)


def _of_words(words: list[str]) -> Source | None:
    code = {word for word in words if "." in word and pattern(_CODE_FILE).search(word)}
    telling = [word for word in words if word not in code and _has_cue(word)]
    parts = [part for word in telling for part in pattern(r"[/.:]+").split(word)[-3:]]
    parts += ["secrets" for word in telling if "://" in word and "/secrets/" in word]
    kinds = [kind for part in parts if (kind := _kind(part.strip("-")))]
    if not kinds and not any(map(_keeps, parts)):
        return None
    named = [kind for kind in kinds if kind != "secret"] or ["secret"]
    if code or any(word == "ls" or word.strip("-").startswith("list") for word in words):
        return Source(MENTIONS, named[-1])
    return Source(IS if "password" in kinds else HOLDS, named[-1])


@lru_cache(4096)
def _kind(name: str) -> str:
    if name in ("pwd", "pass"):
        return ""
    return names.kind_of(name) or ("key" if names.hint_of(name) == "key" else "")


@lru_cache(4096)
def _keeps(name: str) -> bool:
    return bool(pattern(_KEEPS).search(names.snake_case(name)))


def _has_cue(text: str) -> bool:
    found = _cues().find_matches_as_indexes(text.encode("utf-8", "replace").lower())
    return bool(found) and min(found)[0] <= _CUES.count("|")


@cache
def _cues() -> BytesAhoCorasick:
    words = (*_CUES.split("|"), *_NO_CUES.split())
    return BytesAhoCorasick([word.encode() for word in words], MatchKind.LeftmostLongest)
