"""Brings one's own sessions, and colleagues' facts, from the team archive to this machine."""

import os
from collections.abc import Iterable

from ropewalk import ingest
from ropewalk.codec import zstd
from ropewalk.store import Project, Store
from ropewalk.store.transcripts import Frame, Transcript
from ropewalk.team.archive import TeamArchive
from ropewalk.team.frames import links
from ropewalk.team.server import Server

FACTS_NOTE = "team-facts"  # The brief reads it.
_MOST_FACTS = 30


def local_projects(store: Store, server: Server) -> dict[str, Project]:
    """For each project that this role may read and has not excluded, what it is called here."""
    rows = server.rows("SELECT project, name, marks FROM projects")
    found = {id: store.projects.adopt(Project(id, name), marks) for id, name, marks in rows}
    return {id: local for id, local in found.items() if not ingest.is_excluded(store, "", local)}


def fetch_erasures(store: Store, server: Server) -> int:
    """Forget here what this author forgot on another machine."""
    rows = server.rows("SELECT id FROM sessions WHERE author = session_user AND forgotten")
    gone = [id for (id,) in rows if not store.transcripts.is_withheld(id)]
    if gone:
        store.forget(gone)
    return len(gone)


def fetch_sessions(store: Store, server: Server, project: str, local: Project) -> int:
    """Archive the pieces of this author's sessions that are not here. Returns for how many."""
    fetched = 0
    for number, id, cwd, version in server.rows(
        "SELECT number, id, cwd, version FROM sessions"
        " WHERE project = %s AND author = session_user AND NOT forgotten ORDER BY number",
        project,
    ):
        seen = f"{server.name} {version}"
        if store.cache.get("team-pulled", id) != seen and not ingest.is_excluded(store, cwd, local):
            fetched += _fetch(store, server, (project, number), id, local)
            store.cache.put("team-pulled", id, seen, session=id)
    ingest.index(store, [])
    return fetched


def fetch_facts(store: Store, team: TeamArchive, project: str, local: Project) -> int:
    """Keep colleagues' best facts for the brief, in place of those that were kept before."""
    me = team.server.value("SELECT session_user")
    theirs = [fact for fact in team.facts(project) if fact.speaker != me][:_MOST_FACTS]
    fields = ("text", "kind", "importance", "ref", "time")
    kept = [{"author": f.speaker, **{name: getattr(f, name) for name in fields}} for f in theirs]
    store.notes.put(FACTS_NOTE, local.id, kept, project=local.id)
    return len(kept)


def drop_facts(store: Store, keep: Iterable[Project]) -> bool:
    """Delete colleagues' facts for every other project, as when a grant was revoked."""
    gone = {note.key for note in store.notes.all(FACTS_NOTE)}.difference(p.id for p in keep)
    for project in gone:
        store.notes.delete(FACTS_NOTE, project)
    return bool(gone)


def _fetch(store: Store, server: Server, key: tuple[str, int], id: str, local: Project) -> bool:
    rows = server.rows("SELECT link, parent FROM frames WHERE project = %s AND session = %s", *key)
    parents = dict(rows)
    with store.database.writing():
        if store.transcripts.is_withheld(id):
            return False
        here, ends = set(), {}
        for link in links(store, id):
            here.add(link.name)
            ends[link.transcript] = link.name
        # A transcript that was read from a file here is continued only by that file.
        open_ends = {name: transcript for transcript, name in ends.items() if transcript.pulled}
        missing = sorted(parents.keys() - parents.values() - here)
        for name in missing:
            chain = []
            while name and name not in open_ends:
                chain.append(name)
                name = parents[name]
            transcript = open_ends.pop(name, None)
            for name in reversed(chain):
                ((origin, part, format, folder, data),) = server.rows(
                    "SELECT origin, part, format, folder, data FROM frames"
                    " WHERE project = %s AND session = %s AND link = %s",
                    *(*key, name),
                )
                transcript = transcript or Transcript(
                    None, os.fsdecode(origin), part, format, id, local.id, folder, pulled=True
                )
                _, transcript = store.transcripts.append(
                    transcript, Frame.of(zstd.decompress(data))
                )
    return bool(missing)
