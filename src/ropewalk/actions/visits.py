"""Where on the disk an event took a session."""

import posixpath
import re
from collections.abc import Iterator

from ropewalk.actions.calls import of
from ropewalk.actions.paths import resolved
from ropewalk.events import ON_FILES, Action, Event, Place

_FOLDER_ARGUMENTS = ("workdir", "cwd", "dir_path", "directory")
_QUOTED_OR_BARE = r"""(?:"([^"\n]+)|'([^'\n]+)|((?:\\ |[^\s"'`;&|<>()])+))"""
_MOVE = rf"(?:^|[\s;&(])(?:cd|pushd|Set-Location|git -C|make -C) +{_QUOTED_OR_BARE}"
_PATH = rf"""[\s=](?=["']?(?:~/|\$\{{?HOME|\.\./|/\w|[A-Za-z]:[/\\])){_QUOTED_OR_BARE}"""
_MOST_DEPTH, _MOST_LENGTH = 64, 4096  # Past what any disk has.


def places(event: Event, done: list[Action] | None = None) -> set[Place]:
    """Its working folder, and the folders that its actions worked in, opened or named."""
    cwd = event.cwd
    found = {Place(cwd, cwd)} if cwd else set()
    if event.input:
        given = (event.input.get(name) for name in _FOLDER_ARGUMENTS)
        folders = [resolved(folder, cwd) for folder in given if isinstance(folder, str)]
        for action in of(event) if done is None else done:
            if action.verb == "shell":
                folders += _named_in(action.command, cwd)
            else:
                is_file = action.verb in ON_FILES
                folders.append(posixpath.dirname(action.path) if is_file else action.path)
        found.update(Place(_bounded(folder), cwd) for folder in folders if folder)
    return found


def _named_in(command: str, cwd: str) -> Iterator[str]:
    """Where a command line moves to, and its paths that lead out of the working folder."""
    for groups in re.findall(_MOVE, command):
        yield _whole("".join(groups), cwd)
    for groups in re.findall(_PATH, command):
        path = _whole("".join(groups), cwd)
        # `/api/clients` is an address. A path has a top folder that is known to hold projects.
        top = path[: path.find("/", 1) + 1]
        if not top.startswith("/") or cwd.startswith(top) or top in ("/home/", "/Users/"):
            yield path


def _whole(word: str, cwd: str) -> str:
    return resolved(re.sub(r"^\$\{?HOME\}?", "~", word).replace("\\ ", " "), cwd)


def _bounded(folder: str) -> str:
    return "/".join(folder[:_MOST_LENGTH].split("/")[:_MOST_DEPTH])
