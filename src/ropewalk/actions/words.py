"""Splits a command line into pipelines of simple commands.

shlex cannot do this: it knows no here-documents, and is too slow to run on every call.
"""

import re

_TOKEN = r"""(?sx)[ \t\r]*+(?:\\\n[ \t]*+)*+(?:
    (?P<comment>\#[^\n]*+)
  | (?P<redirect>[\d&]?(?:<<<|<<-?|>>|>&|>\|?|<))
  | (?P<end>&&|\|\||[;&\n()]) | (?P<pipe>\|&?)
  | (?P<word>"\$\(cat[ ]?<<.*?(?:\n[ \t]*+\)"|\Z)
    | (?:[^\s'"\\;&|<>()$`]++ | '[^']*+' | "(?:[^"\\]++|\\.)*+" | \\. | `[^`]*+`
      | \$(?:\((?:[^()]++|\([^()]*+\))*+\))?)++)
)"""
_MAX_TOKENS = 5000
_QUOTED = r"""(?s)'([^']*+)'|"((?:[^"\\]++|\\.)*+)"|\\([^\w.])"""


class Command:
    """One program's words, where its output goes and what it is fed."""

    __slots__ = ("appends", "stdin", "target", "words")

    def __init__(self) -> None:
        self.words: list[str] = []
        self.target = ""
        self.appends = False
        self.stdin = ""


def pipelines(line: str) -> list[list[Command]]:
    """As many as can be made out: reading stops at an unclosed quote, or at the limit."""
    found = [[Command()]]
    awaited: list[tuple[Command, str]] = []
    redirect = ""
    next_token = re.compile(_TOKEN).match
    at = 0
    for _ in range(_MAX_TOKENS):
        if not (token := next_token(line, at)):
            break
        at, kind, command = token.end(), token.lastgroup or "", found[-1][-1]
        text = token[kind]
        if kind == "word":
            word = _unquoted(text)
            if not redirect:
                command.words.append(word)
            elif redirect in ("<<", "<<-"):
                awaited.append((command, word))
            elif redirect.lstrip("1&") in (">", ">>", ">|"):
                command.target, command.appends = word, redirect.endswith(">>")
            redirect = ""
        elif kind == "redirect":
            redirect = text
        elif kind == "pipe":
            found[-1].append(Command())
        elif kind == "end":
            if text in "()":
                found.append([Command()])
                found[-1][0].words.append(text)
            found.append([Command()])
            if text == "\n":
                for fed, marker in awaited:
                    fed.stdin, at = _here_document(line, at, marker)
                awaited.clear()
    return [pipeline for pipeline in found if pipeline[0].words]


def _here_document(line: str, start: int, marker: str) -> tuple[str, int]:
    at = start
    while at < len(line):
        end = line.find("\n", at) + 1 or len(line)
        if line[at:end].strip() == marker:
            return line[start:at], end
        at = end
    return line[start:], at


def _unquoted(word: str) -> str:
    """A backslash before a letter stays, because it is then part of a Windows path."""
    if word.startswith('"$(cat') and "<<" in word[:9]:  # Quotes in a here-document are text.
        return word[1:].removesuffix('"')
    if "'" not in word and '"' not in word and "\\" not in word:
        return word
    return re.sub(_QUOTED, _inside, word)


def _inside(quoted: re.Match[str]) -> str:
    return re.sub(r'\\(["\\$`])', r"\1", quoted[2]) if quoted[2] else quoted[1] or quoted[3] or ""
