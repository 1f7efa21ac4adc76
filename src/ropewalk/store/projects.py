"""Which repository a folder belongs to.

A project is known by marks. Its first commit is the same in every clone; its remote stands in
where the clone is gone or shallow; the identity of its `.git` survives a rename before any commit;
and a folder's path is all that is left once that folder is deleted.
"""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from ropewalk import git
from ropewalk.codec import storable
from ropewalk.errors import InputError
from ropewalk.git import checkout_root
from ropewalk.store.database import Database, StoreError


class Project(NamedTuple):
    """A repository, or a folder that is in none."""

    id: str
    name: str


NO_PROJECT = Project("", "")
_YOUNG = 3  # Commits.
_OTHER_ROOTS = (".hg", ".jj", ".sl", ".svn", ".fslckout")
_WORKTREES = r"[/\\]\.(?:claude[/\\])?worktrees[/\\]"


class Identity(NamedTuple):
    """A project, and the marks that were found to lead to it."""

    project: Project
    marks: tuple[str, ...] = ()


class Projects:
    """Finds projects by folder or name, and remembers their marks."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def identify(self, folder: str, remote: str = "") -> Identity:
        """The project of a session that ran in `folder`. Writes nothing."""
        if not folder and not _remote_marks(remote):
            return Identity(NO_PROJECT)
        if "worktrees" in folder and not os.path.isdir(folder):
            folder = re.split(_WORKTREES, folder)[0]  # Where agents keep theirs, until they end.
        git_folder = git.shared_folder(folder) if os.path.isabs(folder) else None
        if not git_folder and os.path.isabs(folder):
            folder = checkout_root(folder, _OTHER_ROOTS) or folder
        place = storable(normal_path(folder))
        if git_folder and os.path.isdir(folder):
            return self._of_checkout(git_folder, f"path:{place}")
        remotes, paths = _remote_marks(remote), [f"path:{place}"] if place else []
        marks = remotes + paths
        known = (self._known(remotes) or self._only_at(paths)) if remotes else self._known(paths)
        if not known and git_folder and not remotes:  # A deleted folder inside a living checkout.
            return self._of_checkout(git_folder, f"path:{place}")
        name = marks[0].rpartition("/")[2] if remotes else _last_name(folder)
        return Identity(known or Project(_id_of(marks[0]), storable(name)), tuple(marks))

    def remember(self, identity: Identity) -> None:
        """Store a project under its newest name, with its marks."""
        if identity.marks:
            with self._db.writing():
                self._db.rows("INSERT OR REPLACE INTO projects VALUES (?, ?)", *identity.project)
                self._db.run_each(
                    "INSERT OR REPLACE INTO marks VALUES (?, ?)",
                    ((mark, identity.project.id) for mark in identity.marks),
                )

    def find(self, wanted: str) -> Project:
        """The project with this name or id, or at this path."""
        is_path = wanted in (".", "..", "~") or "/" in wanted or "\\" in wanted
        if not is_path:
            sql = "SELECT id, name FROM projects WHERE id=?1 OR name=?1 COLLATE NOCASE"
            found = [Project(*row) for row in self._db.rows(sql, storable(wanted))]
            if len(found) == 1:
                return found[0]
            if found:
                ids = ", ".join(map(self._described, found))
                raise InputError(
                    f"several projects are named {wanted}; give a path or an id: {ids}"
                )
        path = wanted if _is_windows(wanted) else os.path.abspath(os.path.expanduser(wanted))
        identity = self.identify(path)
        if not os.path.isdir(path) and not self._known(list(identity.marks[-1:])):
            raise InputError(f"no project is named {wanted}; `ropewalk sessions` lists them")
        if identity.marks and identity.marks[0].startswith(("root:", "remote:", "clone:")):
            with suppress(StoreError), self._db.waiting(0):  # Spares the next caller a `git`.
                self.remember(identity)
        return identity.project

    def name(self, id: str) -> str:
        """A project's name, or nothing if it is unknown."""
        return self._db.value("SELECT name FROM projects WHERE id=?", id) or ""

    def lasting_marks(self, id: str) -> list[str]:
        """Those of a project's marks that mean the same on another machine."""
        return [mark for mark in self._marks(id) if mark.startswith(("root:", "remote:"))]

    def adopt(self, project: Project, marks: list[str]) -> Project:
        """What another machine's project is here. It is added if it is new."""
        local = self._known(marks) or Project(project.id, self.name(project.id) or project.name)
        self.remember(Identity(local, (*marks, f"id:{local.id}")))
        return local

    def drop_unused(self) -> None:
        """Delete the names and paths of projects that nothing belongs to."""
        used = "SELECT project FROM transcripts UNION SELECT project FROM notes"
        self._db.rows(f"DELETE FROM marks WHERE project NOT IN ({used})")
        self._db.rows(f"DELETE FROM projects WHERE id NOT IN ({used})")

    def _of_checkout(self, git_folder: str, place: str) -> Identity:
        main_folder = os.path.dirname(git_folder) if git_folder.endswith(os.sep + ".git") else ""
        name = storable(_last_name(main_folder or git_folder).removesuffix(".git"))
        clone = _clone_mark(git_folder)
        if (known := self._known([clone])) and self._settled(known):
            is_news = known.name != name or self._known([place]) != known
            return Identity(Project(known.id, name), (clone, place) if is_news else ())
        roots, url = _roots(git_folder), "".join(_git(git_folder, "config", "remote.origin.url"))
        marks = [*_remote_marks(url), clone]
        if source := os.path.isabs(url) and os.path.isdir(url) and git.shared_folder(url):
            marks.append(_clone_mark(source))  # It was cloned from a folder on this machine.
        known = known or self._known(marks)
        rooted = self._known(roots)
        if rooted and (known != rooted if known else self._is_apart(rooted, git_folder, marks)):
            roots, rooted = [], None
        known = known or rooted or self._only_at([place]) or self._with_notes_at(place)
        marks = roots + marks
        return Identity(Project(known.id if known else _id_of(marks[0]), name), (*marks, place))

    def _is_apart(self, project: Project, git_folder: str, marks: list[str]) -> bool:
        """Whether a checkout only happens to share the project's first commit.

        A script can make the same commit twice. With next to no history, go by the remote, or
        else by when the repository was made, which a copy keeps.
        """
        if len(_git(git_folder, "rev-list", f"-{_YOUNG + 1}", "HEAD", "--")) > _YOUNG:
            return False
        kind, _, ours = marks[0].partition(":")
        theirs = [mark for mark in self._marks(project.id) if mark.startswith(f"{kind}:")]
        made = ours.partition(":")[2]
        return bool(theirs) and not (made and any(mark.endswith(f":{made}") for mark in theirs))

    def _known(self, marks: list[str]) -> Project | None:
        sql = "SELECT id, name FROM marks JOIN projects ON id=project WHERE mark=?"
        return next((Project(*row) for mark in marks for row in self._db.rows(sql, mark)), None)

    def _marks(self, id: str) -> list[str]:
        return [mark for (mark,) in self._db.rows("SELECT mark FROM marks WHERE project=?", id)]

    def _described(self, project: Project) -> str:
        paths = (mark[5:] for mark in self._marks(project.id) if mark.startswith("path:"))
        return f"{min(paths, key=len, default=project.name)} ({project.id})"

    def _settled(self, project: Project) -> bool:
        return bool(self.lasting_marks(project.id))

    def _only_at(self, paths: list[str]) -> Project | None:
        """The project that is known by this path alone. Another may just have been there first."""
        found = self._known(paths)
        alone = found and all(mark.startswith("path:") for mark in self._marks(found.id))
        return found if alone else None

    def _with_notes_at(self, place: str) -> Project | None:
        """A plain folder that has pins or facts, and no session yet."""
        id = _id_of(place)
        noted = self._db.rows("SELECT 1 FROM notes WHERE project=? LIMIT 1", id)
        return Project(id, "") if noted and not self._marks(id) else None


def normal_path(path: str) -> str:
    """One spelling for a path: forward slashes, and lower case if it is a Windows path."""
    if _is_windows(path):
        path = path.replace("\\", "/").lower()
    return path.rstrip("/") or path


def _is_windows(path: str) -> bool:
    return path[1:3] in (":\\", ":/") or path.startswith("\\\\")


def _last_name(path: str) -> str:
    return re.split(r"[/\\]", path.rstrip("/\\"))[-1] or path


def _id_of(mark: str) -> str:
    from hashlib import sha256

    return sha256(mark.encode()).hexdigest()[:16]


def _clone_mark(git_folder: str) -> str:
    """An inode can be reused, so pair it with the time of something that git makes once."""
    made_once = os.path.join(git_folder, "description")
    made = os.stat(made_once).st_mtime_ns if os.path.exists(made_once) else git_folder
    return storable(f"clone:{os.stat(git_folder).st_ino}:{made}")


def _roots(git_folder: str) -> list[str]:
    if os.path.exists(os.path.join(git_folder, "shallow")):
        return []
    found = _git(git_folder, "rev-list", "--max-parents=0", "--first-parent", "HEAD", "--")
    return [f"root:{root}" for root in found]


def _git(git_folder: str, *words: str) -> list[str]:
    with suppress(OSError):
        return git.ask(git_folder, f"--git-dir={git_folder}", *words, seconds=10).splitlines()
    return []


def _remote_marks(url: str) -> list[str]:
    """The same mark for the SSH and HTTPS spellings, and never the credentials in them."""
    address = url.strip().lower().rpartition("://")[2].rpartition("@")[2]
    address = re.sub(r":(\d+/)?", "/", address, count=1).rstrip("/").removesuffix(".git")
    return [storable(f"remote:{address}")] if address else []
