"""A shared archive on PostgreSQL. Only projects that were opted in ever leave the machine."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from ropewalk import codec
from ropewalk.display import Progress
from ropewalk.errors import InputError
from ropewalk.events import Session
from ropewalk.store import Project, Store
from ropewalk.store.team_dues import OPTED_IN
from ropewalk.team import erasure, sharing
from ropewalk.team import pull as pulling
from ropewalk.team import push as pushing
from ropewalk.team.archive import TeamArchive
from ropewalk.team.server import Server, TeamError
from ropewalk.working import TEAM_FACTS

__all__ = ["Synced", "TeamArchive", "TeamError", "erase", "grant", "opt_out", "pull", "push"]


class Synced(NamedTuple):
    """What was sent, or would be; or what was fetched."""

    projects: list[str]
    sessions: list[Session]
    facts: int
    erased: int


def push(
    store: Store,
    project: Project | None = None,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> Synced:
    """Opt a project in and send it; with none, send those that were opted in."""
    team = TeamArchive(store)
    server = team.server
    # The choice was made for one server, and holds for no other.
    opted = [note for note in store.notes.all(OPTED_IN) if note.value == server.name]
    chosen = [Project(note.project, store.projects.name(note.project)) for note in opted]
    privacy = store.privacy()
    if project and (rule := privacy.project_refusal(project)):
        raise InputError(f"{project.name} is excluded by {rule}, so it cannot be shared")
    chosen = [project] if project else [p for p in chosen if not privacy.project_refusal(p)]
    erased = erasure.send(store, server, dry_run)
    ids = {local: _team_id(store, team, local, dry_run) for local in chosen}
    unsent = [
        (session, id)
        for local, id in ids.items()
        for session in pushing.unsent(store, server, local, id)
        if not privacy.refusal(session.id)
    ]
    if project and not dry_run:
        store.notes.put(OPTED_IN, f"{server.name} {project.id}", server.name, project=project.id)
    codec.speed_up()
    reader = ThreadPoolExecutor(1)  # Facts are extracted while the server is busy.
    try:
        learning = {id: reader.submit(sharing.learned, store, local) for local, id in ids.items()}
        if unsent and not dry_run:
            pushing.send_sessions(store, server, unsent, progress)
        learned = {id: future.result() for id, future in learning.items()}
    finally:
        reader.shutdown(wait=False, cancel_futures=True)
    if not dry_run:
        for id, known in learned.items():
            sharing.send(server, id, known)
    names, sessions = [local.name for local in chosen], [session for session, _ in unsent]
    return Synced(names, sessions, sum(len(one.held) for one in learned.values()), erased)


def pull(store: Store, project: str | None = None) -> Synced:
    """Fetch this role's sessions and its colleagues' facts. Nothing is sent."""
    team = TeamArchive(store)
    erased = erasure.fetch(store, team.server)
    readable = pulling.local_projects(store, team.server)
    if pulling.drop_facts(store, keep=readable.values()):
        store.database.scrub()
    team.require_grant()
    wanted = project and team.project(project).id
    before = {session.id: store.event_count(session.id) for session in store.sessions()}
    quoted = _quoted(store)
    names, learned = [], 0
    for id, local in readable.items():
        if wanted in (None, id):
            pulling.fetch_sessions(store, team.server, id, local)
            learned += pulling.fetch_facts(store, team, id, local)
            store.team_dues.note_shared(local.id, team.server.name)
            names.append(local.name)
    if quoted - _quoted(store):  # A colleague may have forgotten it.
        store.database.scrub()
    changed = [s for s in store.sessions() if before.get(s.id) != store.event_count(s.id)]
    return Synced(names, changed, learned, erased)


def erase(store: Store) -> int:
    """Erase from the team archive the sessions that were forgotten here. Returns how many."""
    return erasure.send(store, Server())


def opt_out(store: Store, project: Project) -> None:
    """Send no more of a project, to any server. What was sent stays there."""
    for note in store.notes.all(OPTED_IN, project=project.id):
        store.team_dues.note_shared(project.id, note.value)
        store.notes.delete(OPTED_IN, note.key)


def grant(store: Store, project: Project, role: str, allowed: bool = True) -> None:
    """Let a role read a project and add to it, or stop that. For the administrator."""
    team = TeamArchive(store)
    id = _team_id(store, team, project, dry_run=False)
    if not allowed:
        team.server.rows("DELETE FROM grants WHERE project = %s AND role = %s", id, role)
    elif team.server.rows("SELECT FROM pg_roles WHERE rolname = %s", role):
        team.server.rows("INSERT INTO grants VALUES (%s, %s) ON CONFLICT DO NOTHING", id, role)
    else:
        raise InputError(f"the team's PostgreSQL has no role named {role}; CREATE ROLE makes one")


def _team_id(store: Store, team: TeamArchive, local: Project, dry_run: bool) -> str:
    """The project's id in the team archive, to which the administrator can add it."""
    if twin := team.twin(local):
        return twin.id
    sql = "SELECT session_user, has_table_privilege('projects', 'INSERT')"
    ((role, is_administrator),) = team.server.rows(sql)
    if not is_administrator:
        raise TeamError(
            f"the role {role} has no grant for {local.name}; the team archive's administrator"
            f" gives one with `ropewalk sync --project {local.name} --grant {role}`"
        )
    if not dry_run:
        sql = "INSERT INTO projects VALUES (%s, %s, %s) ON CONFLICT DO NOTHING"
        team.server.rows(sql, *local, store.projects.lasting_marks(local.id))
    return local.id


def _quoted(store: Store) -> set[str]:
    return {fact["text"] for note in store.notes.all(TEAM_FACTS) for fact in note.value}
