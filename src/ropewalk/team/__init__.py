"""A shared archive on PostgreSQL. Only projects that were opted in ever leave the machine."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from ropewalk import codec, facts, ingest
from ropewalk.errors import InputError
from ropewalk.events import Session
from ropewalk.store import Project, Store
from ropewalk.team import pull as pulling
from ropewalk.team import push as pushing
from ropewalk.team.archive import TeamArchive
from ropewalk.team.server import TeamError

__all__ = ["Synced", "TeamArchive", "TeamError", "erase", "grant", "opt_out", "pull", "push"]

_OPTED_IN = "team-project"
_SENDERS = 3  # So that the server works on one session while the next is prepared.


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
    progress: Callable[[float], None] | None = None,
) -> Synced:
    """Opt a project in and send it; with none, send those that were opted in."""
    team = TeamArchive(store)
    server = team.server
    # The choice was made for one server, and holds for no other.
    opted = [note for note in store.notes.all(_OPTED_IN) if note.value == server.name]
    chosen = [Project(note.project, store.projects.name(note.project)) for note in opted]
    if project and ingest.is_excluded(store, "", project):
        raise InputError(f"{project.name} is excluded in the config, so it cannot be shared")
    chosen = [project] if project else [p for p in chosen if not ingest.is_excluded(store, "", p)]
    erased = 0 if dry_run else pushing.send_erasures(store, server)
    ids = {local: _team_id(store, team, local, dry_run) for local in chosen}
    sessions = [
        (session, id)
        for local, id in ids.items()
        for session in pushing.unsent(store, server, local, id)
        if not ingest.is_excluded(store, session.cwd, local)
    ]
    report = Synced([local.name for local in chosen], [s for s, _ in sessions], 0, erased)
    if dry_run:
        return report
    if project:
        store.notes.put(_OPTED_IN, f"{server.name} {project.id}", server.name, project=project.id)
    codec.speed_up()
    with ThreadPoolExecutor(_SENDERS) as senders:
        sent = senders.map(lambda one: pushing.send_session(store, server, *one), sessions)
        known = {id: _shared_facts(store, local) for local, id in ids.items()}
        for count, _ in enumerate(sent, 1):
            if progress:
                progress(count / len(sessions))
    server.rows("SELECT settle()")
    return report._replace(facts=sum(pushing.send_facts(server, known[id], id) for id in known))


def pull(store: Store, project: str | None = None) -> Synced:
    """Fetch this role's sessions and its colleagues' facts. Nothing is sent."""
    team = TeamArchive(store)
    erased = pulling.fetch_erasures(store, team.server)
    readable = pulling.local_projects(store, team.server)
    if pulling.drop_facts(store, keep=readable.values()):
        store.database.scrub()
    team.require_grant()
    wanted = project and team.project(project).id
    before = {session.id: store.version(session.id) for session in store.sessions()}
    quoted = _quoted(store)
    names, learned = [], 0
    for id, local in readable.items():
        if wanted in (None, id):
            pulling.fetch_sessions(store, team.server, id, local)
            learned += pulling.fetch_facts(store, team, id, local)
            names.append(local.name)
    if quoted - _quoted(store):  # A colleague may have forgotten it.
        store.database.scrub()
    changed = [s for s in store.sessions() if before.get(s.id) != store.version(s.id)]
    return Synced(names, changed, learned, erased)


def erase(store: Store) -> int:
    """Erase from the team archive the sessions that were forgotten here. Returns how many."""
    return pushing.send_erasures(store, TeamArchive(store).server)


def opt_out(store: Store, project: Project) -> None:
    """Send no more of a project, to any server. What was sent stays there."""
    for note in store.notes.all(_OPTED_IN, project=project.id):
        store.notes.delete(_OPTED_IN, note.key)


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


def _shared_facts(store: Store, local: Project) -> list[facts.Fact]:
    """A session that stays on this machine keeps its facts here too."""
    sessions = store.sessions(local.id)
    kept_here = {s.id for s in sessions if ingest.is_excluded(store, s.cwd, local)}
    kept_here.update(store.transcripts.withheld())
    return [f for f in facts.facts(store, local.id, history=True) if f.session not in kept_here]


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
    return {fact["text"] for note in store.notes.all(pulling.FACTS_NOTE) for fact in note.value}
