"""Finds the tool calls in the JavaScript that Codex sends in code mode."""

import re
from typing import Any

_TOKEN = r"""(?sx) //[^\n]*+ | /\*.*?(?:\*/|\Z)
  | '(?:[^'\\\n]++|\\.)*+'? | "(?:[^"\\\n]++|\\.)*+"? | `(?:[^`\\]++|\\.)*+`?
  | -?[\w$.]++ | \S"""
_ESCAPE = r"(?s)\\(?:u\{([0-9a-fA-F]{1,5})\}|u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(.))"
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "0": "\0", "\n": ""}
_MAX_DEPTH = 16


def inner_calls(script: str) -> list[tuple[str, dict[str, Any]]]:
    """Each `tools.name(...)` with its arguments, as far as they are literals or constants."""
    reader = _Literals(script)
    calls = []
    while token := reader.take():
        if token in ("const", "let", "var"):
            name = reader.take()
            if reader.skip("="):
                reader.constants[name] = reader.value()
        elif token.startswith("tools.") and reader.skip("("):
            value = reader.value()
            calls.append((token[6:], value if isinstance(value, dict) else {"input": value}))
    return calls


class _Literals:
    """Reads values from tokens. What is computed reads as None, and its tokens are left."""

    def __init__(self, script: str) -> None:
        tokens = re.findall(_TOKEN, script)
        self.left: list[str] = [t for t in reversed(tokens) if not t.startswith(("//", "/*"))]
        self.constants: dict[str, Any] = {"true": True, "false": False}

    def peek(self) -> str:
        return self.left[-1] if self.left else ""

    def take(self) -> str:
        return self.left.pop() if self.left else ""

    def skip(self, token: str) -> bool:
        return self.peek() == token and bool(self.take())

    def value(self, depth: int = 0) -> Any:
        value = self._term(depth) if depth < _MAX_DEPTH else None
        return None if self.peek()[:1] in ("+", ".", "?") else value

    def _term(self, depth: int) -> Any:
        if self.skip("{"):
            members = {}
            while re.match(r"""[\w$'"]""", self.peek()):
                key = self.take().strip("'\"")
                members[key] = self.value(depth + 1) if self.skip(":") else self.constants.get(key)
                if not self.skip(","):
                    break
            self.skip("}")
            return members
        if self.skip("["):
            items = [self.value(depth + 1)]
            while self.skip(","):
                items.append(self.value(depth + 1))
            return [item for item in items if item is not None] if self.skip("]") else None
        if self.skip("String.raw"):
            return self.take()[1:-1]
        token = self.peek()
        if token.startswith(("'", '"', "`")):
            computed = token[0] == "`" and re.search(r"(?<!\\)\$\{", token)
            text = re.sub(_ESCAPE, _unescaped, self.take()[1:-1])
            return None if computed else text
        if re.fullmatch(r"-?\d{1,18}", token):
            return int(self.take())
        return self.constants[self.take()] if token in self.constants else None


def _unescaped(escape: re.Match[str]) -> str:
    digits = escape[1] or escape[2] or escape[3]
    return chr(int(digits, 16)) if digits else _ESCAPED.get(escape[4], escape[4])
