"""Carries what was erased to the team archive, and back to the author's other machines."""

from ropewalk import facts, ingest
from ropewalk.facts.erasing import erase
from ropewalk.store import Store
from ropewalk.store.entries import id_range
from ropewalk.store.team_dues import OPTED_IN
from ropewalk.team.push import send_session
from ropewalk.team.server import Server

_DROP_OTHER_FACTS = """
    DELETE FROM facts
    WHERE project = %s AND author = session_user AND session = %s AND id <> ALL (%s)
"""
_DISOWN = """
    DELETE FROM facts WHERE project = %s AND author = session_user AND (session = %s OR NOT EXISTS (
        SELECT FROM sessions WHERE project = facts.project AND author = session_user AND events > 0
    ))
"""


def send(store: Store, server: Server, dry_run: bool = False) -> int:
    """Erase there what was erased here. Returns how many sessions were forgotten."""
    dues, name = store.team_dues, server.name
    sessions, ids = dues.due("forgotten", name), dues.due("fact", name)
    gone = _forgotten(store, server)
    if not dry_run:
        _erase(server, gone)
        dues.settle("forgotten", sessions, name)
        server.rows("DELETE FROM facts WHERE author = session_user AND id = ANY (%s)", ids)
        dues.settle("fact", ids, name)
        for id in dues.due("rewritten", name):
            if _replace(store, server, id):
                dues.settle("rewritten", [id], name)
    return len(gone)


def fetch(store: Store, server: Server) -> int:
    """Forget here what this author forgot on another machine."""
    rows = server.rows("SELECT id FROM sessions WHERE author = session_user AND forgotten")
    gone = [id for (id,) in rows if not store.transcripts.is_withheld(id)]
    if gone:
        erase(store, gone)
        ingest.finish_erasing(store)
        send(store, server)
    return len(gone)


def count_unfetched(store: Store) -> int:
    """How many of this author's sessions the team archive has more of than this store."""
    here = {session.id: session.ended for session in store.sessions()}
    sql = "SELECT id, ended FROM sessions WHERE author = session_user AND NOT forgotten"
    return sum(ended > here.get(id, -1) for id, ended in Server().rows(sql))


def _replace(store: Store, server: Server, id: str) -> bool:
    """Send a session again in place of its copy. False if that would lose or leak anything."""
    sql = "SELECT project, number, ended FROM sessions WHERE author = session_user AND id = %s"
    session, copies = store.archived(id), server.rows(f"{sql} AND events > 0", id)
    if not (session and copies):
        return True
    opted = store.notes.all(OPTED_IN, project=session.project_id)
    may_grow = server.name in (note.value for note in opted) and not store.privacy().refusal(id)
    held = [fact.id for fact in facts.facts(store, session=id)]
    for project, number, ended in copies:
        is_granted = server.value("SELECT %s = ANY (granted())", project)
        if not is_granted or ended > session.ended or (ended < session.ended and not may_grow):
            return False
        with server.writing():
            sql = "UPDATE sessions SET events = 0 WHERE project = %s AND number = %s"
            server.rows(sql, project, number)
            _empty(server, project, number)
            server.rows(_DROP_OTHER_FACTS, project, id, held)
            send_session(store, server, session, project)
    return True


def _empty(server: Server, project: str, number: int) -> None:
    sql = "DELETE FROM passages WHERE project = %s AND id BETWEEN %s AND %s"
    server.rows(sql, project, *id_range(number))
    server.rows("DELETE FROM frames WHERE project = %s AND session = %s", project, number)


def _forgotten(store: Store, server: Server) -> list[tuple[str, int, str]]:
    """The project, number and id of each session that was forgotten here and is still there."""
    sql = "SELECT project, number, id FROM sessions WHERE author = session_user AND NOT forgotten"
    withheld = set(store.transcripts.withheld())
    return [row for row in server.rows(sql) if row[2] in withheld]


def _erase(server: Server, gone: list[tuple[str, int, str]]) -> None:
    """Only the ids stay, to tell this author's other machines.

    With the author's last session in a project go the facts that came from none.
    """
    for project, number, id in gone:
        with server.writing():
            server.rows(
                "UPDATE sessions SET (client, title, cwd, branch, started, ended, events, changed,"
                " touched, version, forgotten) = ('', '', '', '', 0, 0, 0, '{}', '{}', '', true)"
                " WHERE project = %s AND number = %s",
                *(project, number),
            )
            _empty(server, project, number)
            server.rows(_DISOWN, project, id)
