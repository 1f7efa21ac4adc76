"""One piece of work, as a Markdown file."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable
from hashlib import sha256

from ropewalk.errors import InputError
from ropewalk.workflow import dates
from ropewalk.workflow.checkout import FOLDER, Checkout
from ropewalk.workflow.markdown import Document, bullets, one_line

OPEN, FINISHED = f"{FOLDER}/work", f"{FOLDER}/archive"
GOAL, STEPS, PROGRESS, DECISIONS, LEARNINGS, FILES, COMMENTS, SUMMARY = (
    *("Goal", "Next steps", "Progress", "Decisions", "Learnings", "Files", "Comments", "Summary"),
)

_FIELD = re.compile(r"(?:[-*+] +)?\**([A-Za-z][A-Za-z ]{1,20}?)\**:\**(?:[ \t]+(.*))?$")
_MEMO = "<!-- ropewalk "
_CONFLICT = ("<<<<<<< ", ">>>>>>> ")


class WorkFile(Document):
    """A title, fields such as `- Branch: main`, and sections."""

    def __init__(self, path: str, text: str) -> None:
        super().__init__(text)
        self.path = path
        self.name = posixpath.basename(path).removesuffix(".md")

    @classmethod
    def new(cls, name: str, title: str) -> "WorkFile":
        """Open work with every section empty."""
        work = cls(f"{OPEN}/{name}.md", f"# {one_line(title)}\n")
        for section in (GOAL, STEPS, PROGRESS, DECISIONS, LEARNINGS, FILES):
            work.append(section, [])
        return work

    @property
    def number(self) -> int | None:
        """The issue's; None for local work."""
        return number_in(self.name)

    @property
    def label(self) -> str:
        """As messages name it."""
        return label_of(self.name)

    @property
    def finished(self) -> bool:
        """Whether it is in the archive."""
        return self.path.startswith(FINISHED)

    @property
    def title(self) -> str:
        """The first heading."""
        titles = (line[2:].strip() for line in self._head() if line.startswith("# "))
        return next(titles, self.label)

    def retitle(self, title: str) -> None:
        """Change the first heading."""
        self._put(f"# {one_line(title)}", (line.startswith("# ") for line in self._head()), 0)

    def field(self, name: str) -> str:
        """A field's value; empty if there is none."""
        found = (m for m in map(_FIELD.match, self._head()) if m and m[1].lower() == name.lower())
        return next(((match[2] or "").strip(" \t`") for match in found), "")

    def set_field(self, name: str, value: str) -> None:
        """Set a field; an empty value removes it."""
        matches = [_FIELD.match(line) for line in self._head()]
        same = [bool(match and match[1].lower() == name.lower()) for match in matches]
        if not value:
            self.lines[: len(same)] = [
                x for x, hit in zip(self.lines, same, strict=False) if not hit
            ]
        elif any(matches):
            last = max(at for at, match in enumerate(matches) if match)
            self._put(f"- {name}: {one_line(value)}", same, last + 1)
        else:
            at = int(bool(self._head()) and self.lines[0].startswith("# "))
            self.lines[at:at] = [""] * at + [f"- {name}: {one_line(value)}"]

    @property
    def memo(self) -> dict[str, str]:
        """What the last fetch brought, kept in a hidden comment to tell it from people's edits."""
        line = next((line for line in reversed(self.lines) if line.startswith(_MEMO)), "")
        return dict(re.findall(r"\b(\w+)=(\w+)", line))

    def set_memo(self, memo: dict[str, str]) -> None:
        """Replace the hidden comment."""
        line = f"{_MEMO}{' '.join(f'{key}={value}' for key, value in memo.items())} -->"
        end = max((at + 1 for at, line in enumerate(self._head()) if line.strip()), default=0)
        self._put(line, (line.startswith(_MEMO) for line in self.lines), end)

    def check(self) -> None:
        """Refuse a file that a merge left unresolved."""
        fenced = self.fenced()
        for at, line in enumerate(self.lines):
            if line.startswith(_CONFLICT) and at not in fenced:
                raise InputError(
                    f"{self.path} has conflict markers at line {at + 1}; resolve them and run this "
                    "again. Nothing was changed"
                )

    def current(self, section: str) -> list[str]:
        """A section's items that are neither ticked nor struck out."""
        items = self.items(section)
        return [item.text for item in items if not item.ticked and not item.text.startswith("~~")]

    def add(self, section: str, texts: Iterable[str], marker: str = "") -> list[str]:
        """Add the items that a section lacks, and return them."""
        known = {gist(item.text) for item in self.items(section)}
        wanted = {gist(text): text for text in map(one_line, texts) if text}
        added = [text for key, text in wanted.items() if key not in known]
        if added:
            self.append(section, bullets(marker + text for text in added))
        return added

    def rewrite(self, section: str, text: str, template: str) -> None:
        """Put the current item that says this, if it is on one line, through a template."""
        for item in self.items(section):
            whole = item.end == item.start + 1 and not item.text.startswith("~~")
            if whole and gist(item.text) == gist(text):
                self.lines[item.start] = template.format(item.text)

    def entries(self) -> list[tuple[str, list[str]]]:
        """The date and items of each entry of progress, oldest first in whatever order written."""
        dated = {at: text for at, _, text in self.headings()}
        found: list[tuple[float, str, list[str]]] = []
        for span in self.spans(PROGRESS):
            starts = [span.start - 1, *(at for at in dated if at in span)]
            for start, end in zip(starts, [*starts[1:], span.stop], strict=True):
                if items := [item.text for item in self.items_in(range(start + 1, end))]:
                    date = dated[start] if start in span else ""
                    found.append(
                        (dates.parsed(date) or (found[-1][0] if found else 0), date, items)
                    )
        return [(date, items) for _, date, items in sorted(found, key=lambda entry: entry[0])]

    def files(self) -> list[str]:
        """The paths under Files."""
        spans = (re.match(r"`([^`]+)`|(\S+)", text) for text in self.current(FILES))
        return [match[1] or match[2] for match in spans if match]

    def main_folder(self) -> str:
        """Where most of its files are."""
        return commonest_folder(self.files())

    def _head(self) -> list[str]:
        end = next((at for at, line in enumerate(self.lines) if line.startswith("##")), None)
        return self.lines[:end]

    def _put(self, line: str, old: Iterable[bool], otherwise: int) -> None:
        at = next((at for at, hit in enumerate(old) if hit), None)
        if at is None:
            self.lines.insert(otherwise, line)
        else:
            self.lines[at] = line


def load(checkout: Checkout, path: str) -> WorkFile:
    """A work file that is safe to change."""
    work = WorkFile(path, checkout.read(path))
    work.check()
    return work


def number_in(name: str) -> int | None:
    """The issue's number, if the name of a work file is one."""
    return int(name) if name.isascii() and name.isdigit() and 0 < int(name[:11]) < 2**31 else None


def name_in(typed: str) -> str:
    """The name of work that is given as `42`, `#42`, an issue's address or its own name."""
    if found := re.fullmatch(
        r"(?:#|https?://\S+/(issues|pull)/)?0*(\d+)(?:[/#?]\S*)?", typed.strip()
    ):
        if found[1] == "pull":
            raise InputError(f"{typed} is a pull request, not an issue")
        return found[2]
    return typed.strip()


def label_of(name: str) -> str:
    """`#42`, or the name of local work."""
    return f"#{name}" if number_in(name) else name


def without_ref(text: str) -> str:
    """An item without its pointer into this machine's archive."""
    return re.sub(r" \(ref [0-9a-f]{12}\)", "", text)


def gist(text: str) -> str:
    """The same for two spellings of an item."""
    said = without_ref(one_line(text)).removesuffix(" (replaced)")
    return said.strip("~").rstrip(".")


def fingerprint(text: str) -> str:
    """A short name for a text, whatever its spacing, that gives no secret away."""
    return sha256(" ".join(text.split()).encode("utf-8", "replace")).hexdigest()[:12]


def commonest_folder(paths: Iterable[str]) -> str:
    """The folder that holds the most of these; "" is the root."""
    counted = Counter(map(posixpath.dirname, paths)).most_common(1)
    return counted[0][0] if counted else ""
