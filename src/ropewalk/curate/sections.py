"""Cut a file into sections: by its grammar, by its headings, or else by its indentation."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from ropewalk.curate.syntax import Cuts, Fits, definitions, grammar_of

_MARKDOWN = (".md", ".mdx", ".markdown")
_PROSE = (".txt", ".rst", ".adoc", ".text")
_MARKED_TITLE = r"#{1,6} |={1,6} \w|\.\. (?:\w+:)?(?:function|class|method|variable|option):: "
_TITLE_CHARS, _FEW_LINES = 70, 8
_DIRECTIVE = r"#(?:if|el|endif)"  # These stand at the margin, however deep they are.
_DEEPEST = 1000  # The depth of what has no heading or indentation to go by.
_MOST_LEVELS = 8  # Of indentation, at which a large section is divided.


class Section(NamedTuple):
    """Rows `start:end`, counted from 0."""

    start: int
    end: int
    heading: int | None  # The row that names it.
    owners: tuple[int, ...] = ()  # The headings of the class, function or chapter that it is in.


def sections(lines: Sequence[str], name: str, fits: Fits) -> list[Section]:
    """Sections that cover the file. Each is whole, unless `fits` finds it too large."""
    extension = os.path.splitext(name)[1].lower()
    is_prose = extension in _MARKDOWN + _PROSE
    if grammar := grammar_of(extension):
        cuts = definitions(lines, grammar, fits)
    else:
        cuts = _titles(lines, extension in _MARKDOWN) if is_prose else _blocks(lines)
    headings: dict[int, int | None] = {0: None}
    for start, heading in cuts:
        if headings.get(start) is None:
            headings[start] = heading
    wholes = pairwise([*sorted(headings), len(lines)])
    parts = [
        part
        for start, end in wholes
        for part in _divided(lines, Section(start, end, headings[start]), fits)
    ]
    if not grammar and not is_prose:
        parts = [_headed(lines, part) for part in parts]
    return _with_beginnings(list(_nested(lines, parts, is_prose)), fits)


def _titles(lines: Sequence[str], is_markdown: bool) -> Cuts:
    """Lines that are marked or underlined as titles; in plain text, also short lone ones."""
    fenced = False
    padded = ["", *lines, ""]
    for row in range(len(lines)):
        above, line, below = padded[row : row + 3]
        fenced ^= line.lstrip().startswith(("```", "~~~") if is_markdown else "```")
        if fenced or not any(map(str.isalnum, line)):
            continue
        is_marked = re.match(_MARKED_TITLE, line)
        is_underlined = _is_rule(below) and (not above.strip() or _is_rule(above))
        is_alone = not (is_markdown or above.strip() or below.strip()) and _may_be_title(line)
        if is_marked or is_underlined or is_alone:
            yield row - bool(is_underlined and above.strip()), row


def _is_rule(line: str) -> bool:
    return bool(re.fullmatch(r"([=~^*\"#-])\1{2,}\s*", line))


def _may_be_title(line: str) -> bool:
    text = line.strip()
    is_sentence = text[-1] in ".,:;!?" and not text[0].isdigit()
    return (
        len(text) <= _TITLE_CHARS and (text[0].isupper() or text[0].isdigit()) and not is_sentence
    )


def _blocks(lines: Sequence[str]) -> Cuts:
    """Paragraphs that start at the margin, which in most languages are definitions too."""
    for row, line in enumerate(lines):
        if line[:1].strip() and _starts_paragraph(lines, row):
            yield row, None


def _headed(lines: Sequence[str], part: Section) -> Section:
    """With no grammar, a section is named by its first line of code, if more hangs from that."""
    rows = range(part.start, part.end - 1)
    row = next((row for row in rows if re.match(r"\s*(?:[\w\"'\[<.]|#\w|- )", lines[row])), None)
    is_heading = row is not None and (_opens_block(lines, row) or lines[row].startswith("["))
    return part._replace(heading=row) if is_heading else part


def _divided(lines: Sequence[str], whole: Section, fits: Fits, level: int = 0) -> Iterator[Section]:
    """A section that is too large is cut at its outermost paragraphs or blocks, or else halved."""
    start, end, heading, _ = whole
    if end - start < 2 or fits(start, end):
        yield whole
        return
    cuts = _outermost(lines, range(start + 1, end)) if level < _MOST_LEVELS else []
    for first, last in pairwise([start, *(cuts or [(start + end) // 2]), end]):
        part = Section(first, last, heading if heading in range(first, last) else None)
        yield from _divided(lines, part, fits, level + 1)


def _outermost(lines: Sequence[str], rows: range) -> list[int]:
    paragraphs = [row for row in rows if _starts_paragraph(lines, row)]
    starts = paragraphs or [row for row in rows[:-1] if _opens_block(lines, row)]
    least = min((_indent(lines[row]) for row in starts), default=0)
    return [row for row in starts if _indent(lines[row]) == least]


def _starts_paragraph(lines: Sequence[str], row: int) -> bool:
    """An empty line of a comment ends a paragraph too."""
    return bool(lines[row].strip()) and (row == 0 or not lines[row - 1].strip(" \t/#*!"))


def _opens_block(lines: Sequence[str], row: int) -> bool:
    return lines[row].lstrip()[:1] not in ")]}" and _indent(lines[row + 1]) > _indent(lines[row])


def _nested(lines: Sequence[str], parts: list[Section], is_prose: bool) -> Iterator[Section]:
    """Give each section its owners: the earlier headings that are less deep and still open."""
    above: list[tuple[int, int]] = []
    for part in parts:
        depth = _title_depth(lines, part) if is_prose else _code_depth(lines, part)
        above = [(outer, row) for outer, row in above if outer < depth][:_MOST_LEVELS]
        yield part._replace(owners=tuple(row for _, row in above))
        if part.heading is not None:
            above.append((depth, part.heading))


def _with_beginnings(parts: list[Section], fits: Fits) -> list[Section]:
    """The heading of what was divided is never shown bare: it keeps the first few lines."""
    joined = parts[:1]
    for part in parts[1:]:
        last = joined[-1]
        is_bare = last.heading in part.owners and last.end - (last.heading or 0) < _FEW_LINES
        if is_bare and part.heading is None and fits(last.start, part.end):
            joined[-1] = last._replace(end=part.end)
        else:
            joined.append(part)
    return joined


def _title_depth(lines: Sequence[str], part: Section) -> int:
    if part.heading is None:
        return _DEEPEST
    title, *below = lines[part.heading : part.heading + 2]
    if title.startswith(".. "):
        return _DEEPEST - 1
    marks = len(title) - len(title.lstrip("#="))
    return min(marks, 6) or (1 if below and below[0].startswith("==") else 2)


def _code_depth(lines: Sequence[str], part: Section) -> int:
    rows = range(part.start if part.heading is None else part.heading, part.end)
    telling = (
        row for row in rows if lines[row].strip(" \t{") and not re.match(_DIRECTIVE, lines[row])
    )
    return next((_indent(lines[row]) for row in telling), _DEEPEST)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
