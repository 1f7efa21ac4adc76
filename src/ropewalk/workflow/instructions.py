"""The files that instruct agents in a folder, with their links and `@imports` followed."""

import os
import posixpath
import re
from collections.abc import Iterable

from ropewalk.errors import InputError
from ropewalk.workflow.checkout import Checkout
from ropewalk.workflow.folder import lineage
from ropewalk.workflow.markdown import Document

_NAMES = ("CLAUDE.md", "AGENTS.md", "GEMINI.md")

_DEFAULT = "AGENTS.md"  # The one that most clients read.
_MOST_IMPORTS = 50


def applying_to(checkout: Checkout, folders: Iterable[str]) -> list[str]:
    """The files of these folders and of those above them, with what they import, each once."""
    above = dict.fromkeys(up for folder in folders for up in lineage(folder))
    real = (_real(checkout, path) for folder in above for path in present(checkout, folder))
    return list(dict.fromkeys(file for path in real if path for file in _imported(checkout, path)))


def present(checkout: Checkout, folder: str) -> list[str]:
    """A folder's instruction files as they are named, links included."""
    names = _NAMES if folder else (*_NAMES, ".claude/CLAUDE.md")
    paths = (posixpath.join(folder, name) for name in names)
    return [path for path in paths if os.path.lexists(os.path.join(checkout.root, path))]


def targets(checkout: Checkout, folder: str) -> tuple[list[str], dict[str, str]]:
    """The files that a folder's new lines go in, and the text of any that must point to them.

    A folder without such a file follows the nearest one above it, so each client still reads it.
    """
    if paths := present(checkout, folder):
        return _holders(checkout, paths), {}
    model = next(filter(None, (present(checkout, up) for up in reversed(lineage(folder)))), [])
    used = list(dict.fromkeys(map(posixpath.basename, model))) or [_DEFAULT]
    main = _DEFAULT if _DEFAULT in used else used[0]
    pointers = {posixpath.join(folder, name): f"@./{main}\n" for name in used if name != main}
    return [posixpath.join(folder, main)], pointers


def _holders(checkout: Checkout, paths: list[str]) -> list[str]:
    """The real files, without those that get their text by importing another of them."""
    real = {}
    for path in paths:
        found = checkout.relative(path)
        if not found or not found.lower().endswith(".md"):
            raise InputError(f"{path} is a symbolic link that leaves the project's Markdown files")
        real[found] = _imported(checkout, found)[1:]
    own = [path for path, imports in real.items() if real.keys().isdisjoint(imports)]
    return own or list(real)[:1]


def _imported(checkout: Checkout, path: str) -> list[str]:
    """A file, and then all that it imports from inside the project."""
    found = [path]
    for file in found:
        document = Document(checkout.peek(file))
        fenced = document.fenced()
        prose = "\n".join(line for at, line in enumerate(document.lines) if at not in fenced)
        for name in re.findall(r"`[^`\n]*+`|(?<!\S)@(\S+)", prose):
            wanted = posixpath.join(posixpath.dirname(file), name.rstrip(".,;:)"))
            real = _real(checkout, wanted) if name and "\0" not in name else None
            if real and real not in found and len(found) < _MOST_IMPORTS:
                found.append(real)
    return found


def _real(checkout: Checkout, path: str) -> str | None:
    found = checkout.relative(path)
    return found if found and checkout.exists(found) else None
