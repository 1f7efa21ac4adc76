"""Transcript text as HTML. Every character of it is escaped here, and nothing in it can load."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from pygments import lexers, token
from pygments.lexer import Lexer
from pygments.util import ClassNotFound

# Past these, text is shown plain: the libraries' time grows faster than the text.
_MOST_CHARACTERS, _LONGEST_LINE, _MOST_DIFF_LINES = 60_000, 2_000, 1_500
_CONTEXT = 3
_CLASSES = {
    token.Comment: "comment",
    token.Keyword: "keyword",
    token.Operator.Word: "keyword",
    token.String: "string",
    token.Number: "number",
    token.Name.Builtin: "number",
    token.Name.Function: "name",
    token.Name.Class: "name",
    token.Name.Decorator: "name",
    token.Name.Tag: "name",
    token.Generic.Heading: "name",
    token.Generic.Subheading: "name",
    token.Generic.Inserted: "string",
    token.Generic.Deleted: "keyword",
}
_COLOURS = re.compile(r"\x1b\[[0-9;?]{0,30}[A-Za-z]")


def markdown(text: str) -> str:
    """Markdown without raw HTML or images, whose links lead only to the web."""
    if len(text) > _MOST_CHARACTERS:
        return code(text)
    return str(_MARKDOWN.render(text))


def code(text: str, language: str = "", path: str = "") -> str:
    """A block of code or output, highlighted for a language's name or a file's."""
    lines = _highlighted(_COLOURS.sub("", text).strip("\r\n"), _lexer(language, _name(path)))
    return "<pre><code>" + "\n".join(lines) + "</code></pre>"


def diff(old: str, new: str, path: str = "") -> tuple[str, int, int]:
    """The changed lines with some around them, and how many were added and removed."""
    lexer = _lexer("", _name(path))
    texts = [text.removesuffix("\n") for text in (old, new)]
    before, after = (text.split("\n") if text else [] for text in texts)
    shown_before, shown_after = (_highlighted(text, lexer) for text in texts)
    groups: Sequence[Sequence[tuple[str, int, int, int, int]]] = [
        [("replace", 0, len(before), 0, len(after))]
    ]
    if len(before) + len(after) <= _MOST_DIFF_LINES:
        groups = list(SequenceMatcher(None, before, after).get_grouped_opcodes(_CONTEXT))
    lines: list[tuple[str, str]] = []
    for group in groups:
        lines += [("gap", "⋯")] * bool(lines)
        for change, start, end, new_start, new_end in group:
            if change != "equal":
                lines += [("removed", line) for line in shown_before[start:end]]
            kind = "same" if change == "equal" else "added"
            lines += [(kind, line) for line in shown_after[new_start:new_end]]
    html = "".join(f'<span class="{kind}">{line}\n</span>' for kind, line in lines)
    added, removed = (sum(kind == one for kind, _ in lines) for one in ("added", "removed"))
    return f'<pre class="diff"><code>{html}</code></pre>', added, removed


def _highlighted(text: str, lexer: Lexer | None) -> list[str]:
    """One piece of HTML for each of the text's lines."""
    plain = text.replace("\r", "").split("\n")
    if not lexer or len(text) > _MOST_CHARACTERS or max(map(len, plain)) > _LONGEST_LINE:
        return [escape(line) for line in plain]
    lines: list[list[str]] = [[]]
    for kind, value in lexer.get_tokens("\n".join(plain)):
        name = _class_of(kind)
        for number, piece in enumerate(escape(value).split("\n")):
            lines += [[]] * bool(number)
            lines[-1].append(f'<span class="{name}">{piece}</span>' if name and piece else piece)
    return ["".join(line) for line in lines[: len(plain)]]


@lru_cache(maxsize=256)
def _class_of(kind: Any) -> str:
    return next((name for parent, name in _CLASSES.items() if kind in parent), "")


@lru_cache(maxsize=256)
def _lexer(language: str, name: str) -> Lexer | None:
    try:
        if language:
            return lexers.get_lexer_by_name(language, stripnl=False)
        return lexers.get_lexer_for_filename(name, stripnl=False) if name else None
    except ClassNotFound:
        return None


def _name(path: str) -> str:
    """All files of one extension share a lexer, and finding one is slow."""
    name = path.replace("\\", "/").rpartition("/")[2]
    return f"file.{name.rpartition('.')[2]}" if "." in name else name


def _fence(_: Any, tokens: Sequence[Token], at: int, *__: Any) -> str:
    return code(tokens[at].content, next(iter(tokens[at].info.split()), ""))


def _inert(state: Any) -> None:
    """Images become their address, as text. The page's policy allows no inline style."""
    for one in _all(state.tokens):
        if one.type == "image":
            one.type, one.content = "text", f"[image: {one.content} {one.attrs['src']}]"
        elif one.type == "link_open":
            address = str(one.attrs["href"])
            if address.lower().startswith(("http://", "https://")):
                one.attrs = {"href": address, "target": "_blank", "rel": "noopener noreferrer"}
            else:
                one.attrs = {"title": address}
        elif style := one.attrs.pop("style", None):
            one.attrs["class"] = str(style).removeprefix("text-align:")


def _all(tokens: Sequence[Token]) -> Iterator[Token]:
    for one in tokens:
        yield one
        yield from one.children or ()


_MARKDOWN = MarkdownIt("js-default", {"html": False, "breaks": True})
_MARKDOWN.core.ruler.push("inert", _inert)
_MARKDOWN.add_render_rule("fence", _fence)
