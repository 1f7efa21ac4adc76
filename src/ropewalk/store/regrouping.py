"""Decides which projects to split and merge, by all that is known of their folders now."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator

from ropewalk.store import folders, old_marks
from ropewalk.store.checkouts import Checkout, holder
from ropewalk.store.database import Database
from ropewalk.store.kinship import groups, id_of, natural_id
from ropewalk.store.marks import FORMAT_1, GROUPED, KEPT, PATH, PENDING, WAS
from ropewalk.store.moving import Mover
from ropewalk.store.projects import Identity, Project, Projects

_INDEX_IS_WHOLE = """
    SELECT frame = coalesce((SELECT seq FROM main.sqlite_sequence WHERE name='frames'), 0)
    FROM progress
"""
_OWN_SESSIONS = """
    SELECT id, cwd, (SELECT max(CAST(state AS TEXT)->>'remote') FROM transcripts t
        JOIN parsers ON transcript=t.id WHERE t.session=s.id AND agent='')
    FROM sessions s WHERE project=?
    AND EXISTS (SELECT 1 FROM transcripts WHERE session=s.id AND NOT pulled)
"""


class Regrouping:
    """Git is asked before the store is locked. Sessions' folders come from the index."""

    def __init__(self, projects: Projects, database: Database) -> None:
        self._projects, self._marks, self._db = projects, projects.marks, database
        self._mover = Mover(database)

    def run(self, deadline: float | None) -> None:
        """Regroup all projects. A later run goes on from where the deadline stopped this one."""
        if not self._db.value(_INDEX_IS_WHOLE):
            return
        with self._db.writing():  # Fails early where nothing could be stored.
            done = min((step for step, _ in self._marks.starting(PENDING)), default="")
            self._marks.put(PENDING + done, "")
        for step in self._steps(done):
            if deadline is not None and time.monotonic() >= deadline:
                with self._db.writing():
                    self._marks.drop(PENDING)
                    self._marks.put(PENDING + step, "")
                return

    def run_for(self, id: str) -> None:
        """Do only what one project needs."""
        self._look_again(id)
        if self._db.value(_INDEX_IS_WHOLE):
            self._regroup_repositories()
            if tops := self._plain_projects().get(id):
                self._relocate(id, tops)

    def _steps(self, done: str) -> Iterator[str]:
        """Gives each step's name when it is done. Names ascend; those to `done` are skipped."""
        stale = {id for checkout, id in self._marks.checkouts().items() if checkout.is_stale}
        for id in sorted(self._old_projects() | stale):
            self._look_again(id)
            yield (done := "")
        self._regroup_repositories()
        for checkout, id in self._marks.checkouts().items():
            if any(map(folders.is_home, checkout.folders)):
                self._split_home(id)
        for id, tops in self._plain_projects().items():
            if f"1 {id}" > done:
                self._relocate(id, tops)
                yield f"1 {id}"
        if lost := self._lost_folders():
            from ropewalk.store.tracing import Tracer

            tracer = Tracer(self._projects, self._db)
            for id, folder in lost:
                if f"2 {id}" > done:
                    self._reunite(id, *tracer.trace(id, folder))
                    yield f"2 {id}"
        with self._db.writing():
            self._regroup_repositories()
            self._marks.drop(PENDING)
            self._marks.put(GROUPED, "")

    def _old_projects(self) -> set[str]:
        return {id for kind in FORMAT_1 for _, id in self._marks.starting(kind)}

    def _look_again(self, id: str) -> None:
        old_marks.convert(self._projects, self._db, id)
        for checkout in self._marks.checkouts(id):
            if checkout.is_stale:
                top = next(filter(os.path.isdir, reversed(checkout.folders)), checkout.git_folder)
                found = tuple(self._projects.read_checkouts(checkout.git_folder, top))
                self._projects.remember(Identity(Project(id, self._projects.name(id)), (), found))

    def _regroup_repositories(self) -> None:
        with self._db.writing():
            unread = self._old_projects()
            owners = {one: id for one, id in self._marks.checkouts().items() if id not in unread}
            heirs: dict[str, dict[Checkout, str]] = defaultdict(dict)
            for checkout, id in self._new_ids(owners).items():
                heirs[owners[checkout]][checkout] = id
                if id != owners[checkout]:
                    self._marks.put_checkout(checkout, id)
                    self._projects.add(Project(id, checkout.label))
            moves = {old: ids for old, ids in heirs.items() if set(ids.values()) != {old}}
            wanted = {id for old, ids in moves.items() for id in ids.values() if id != old}
            for old in sorted(moves, key=lambda id: id not in wanted):  # Those make room first.
                ids = moves[old]
                if len(sides := set(ids.values())) == 1:
                    self._mover.merge(old, sides.pop(), next(iter(ids)).key)
                else:
                    self._split(old, ids)

    def _new_ids(self, owners: dict[Checkout, str]) -> dict[Checkout, str]:
        members: dict[str, set[Checkout]] = defaultdict(set)
        for checkout, id in owners.items():
            members[id].add(checkout)
        ids: dict[Checkout, str] = {}
        taken: set[str] = set()
        # Where two have the same natural id by chance, the one that has it now keeps it.
        for group in sorted(groups(owners.keys()), key=lambda g: owners[g[0]] != natural_id(g[0])):
            whole = [owners[one] for one in group if members[owners[one]].issubset(group)]
            kept = [id for id in whole if self._marks.owner(KEPT + id)]
            choices = (*kept, natural_id(group[0]), id_of(group[0].key))
            taken.add(id := next(id for id in choices if id not in taken))
            ids |= dict.fromkeys(group, id)
        return ids

    def _split(self, old: str, ids: dict[Checkout, str]) -> None:
        self._marks.drop(PATH, old)
        self._marks.drop(KEPT + old)
        for checkout, id in ids.items():
            self._marks.put_checkout(checkout, id)
            if not checkout.source:
                self._db.rows("UPDATE projects SET name=? WHERE id=?", checkout.label, id)
        sessions = {}
        oldest_first = sorted(ids, key=lambda one: one.made)
        for session, cwd, remote in self._db.rows(_OWN_SESSIONS, old):
            home = holder(oldest_first, cwd)
            sessions[session] = ids[home] if home else self._place(cwd, remote or "")
        self._mover.split(old, ids, sessions)

    def _split_home(self, id: str) -> None:
        """Format 1 gave a repository of dotfiles every folder below it that was in no other."""
        if not self._marks.owner(KEPT + id):
            return
        listed = self._db.rows(_OWN_SESSIONS, id)
        places = {cwd: self._place(cwd) for cwd in sorted({cwd for _, cwd, _ in listed}) if cwd}
        if others := {Checkout(PATH + cwd): new for cwd, new in places.items() if new != id}:
            sessions = {session: places.get(cwd, id) for session, cwd, _ in listed}
            with self._db.writing():
                self._mover.split(id, self._marks.checkouts(id) | others, sessions)

    def _plain_projects(self) -> dict[str, list[str]]:
        """Those with no checkout: plain folders, each with its top, and ids that are no more."""
        sql = "SELECT id FROM projects UNION SELECT project FROM sessions"
        ids = {id for (id,) in self._db.rows(sql)}
        ids.update(rest.partition("\t")[0] for rest, _ in self._marks.starting(WAS))
        ids.difference_update(self._marks.checkouts().values(), self._old_projects(), [""])
        tops = {id_of(PATH + top): [top] for top, _ in self._marks.starting(PATH)}
        return {id: tops.get(id, []) for id in sorted(ids)}

    def _relocate(self, old: str, tops: list[str]) -> None:
        listed = self._db.rows(_OWN_SESSIONS, old)
        places = {cwd: self._place(cwd) for cwd in {*tops, *(cwd for _, cwd, _ in listed)} if cwd}
        heirs = [places[top] for top in tops]
        if not self._projects.name(old):
            heirs = [id for _, id in self._marks.starting(f"{WAS}{old}\t")]
        heirs = heirs or list(set(places.values()))  # A repair may have lost its marks.
        heir = heirs[0] if len(heirs) == 1 else old
        moved = {id: places[cwd] for id, cwd, _ in listed if places.get(cwd, heir) != heir}
        if moved or (heir != old and self._mover.is_used(old)):
            with self._db.writing():
                self._mover.move_sessions(old, moved)
                if heir != old:
                    self._merge_folder(old, "".join(tops), heir)
        if heir == old and self._mover.is_used(old):
            self._projects.add(Project(old, old))  # What is left has no heir that can be told.

    def _merge_folder(self, old: str, top: str, heir: str) -> None:
        """Move the project of a folder that had no checkout."""
        checkout = holder(self._marks.checkouts(heir), top)
        used = self._db.rows("SELECT DISTINCT cwd FROM sessions WHERE project=?", heir)
        is_top = checkout and top in checkout.folders
        is_all = is_top and all(top in folders.parents(folders.normal_path(c)) for (c,) in used)
        self._mover.merge(old, heir, checkout.key if checkout else "", widens=not is_all)

    def _place(self, folder: str, remote: str = "") -> str:
        identity = self._projects.locate(folder, remote)
        self._projects.remember(identity)
        return identity.project.id

    def _lost_folders(self) -> list[tuple[str, str]]:
        """The projects of which nothing was ever seen on disk, each with a folder that it had."""
        known = self._marks.checkouts()
        seen = {id for checkout, id in known.items() if checkout.git_folder or checkout.source}
        lost = {id: checkout.folders[0] for checkout, id in known.items() if checkout.folders}
        lost |= {id: top for top, id in self._marks.starting(PATH) if id_of(PATH + top) == id}
        return [
            (id, top)
            for id, top in sorted(lost.items())
            if id not in seen and (not os.path.isdir(top) or folders.worktree_group(f"{top}/"))
        ]

    def _reunite(self, old: str, folder: str, found: list[Identity]) -> None:
        if len({identity.project.id for identity in found}) != 1:
            return
        heir, checkout = found[0].project.id, next(iter(found[0].checkouts), None)
        key = checkout.key if checkout else ""
        with self._db.writing():
            self._projects.remember(found[0])
            if checkout:
                self._marks.put_checkout(checkout.with_folders(folder), heir)
            if not (remotes := self._marks.checkouts(old)):
                self._merge_folder(old, folder, heir)
            for remote in remotes:
                self._marks.put_checkout(remote._replace(source=key), old)
