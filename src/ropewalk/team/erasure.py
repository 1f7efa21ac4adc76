"""Carries what was forgotten to the team archive, and back to the author's other machines."""

from ropewalk.store import Store
from ropewalk.store.entries import id_range
from ropewalk.team.server import Server

_DISOWN = """
    DELETE FROM facts WHERE project = %s AND author = session_user AND (session = %s OR NOT EXISTS (
        SELECT FROM sessions WHERE project = facts.project AND author = session_user AND events > 0
    ))
"""


def send(store: Store, server: Server, dry_run: bool = False) -> int:
    """Erase there the sessions that were forgotten here. Returns how many."""
    gone = _forgotten(store, server)
    if not dry_run:
        _erase(server, gone)
    return len(gone)


def fetch(store: Store, server: Server) -> int:
    """Forget here what this author forgot on another machine."""
    rows = server.rows("SELECT id FROM sessions WHERE author = session_user AND forgotten")
    gone = [id for (id,) in rows if not store.transcripts.is_withheld(id)]
    if gone:
        store.forget(gone)
        store.scrub()
    return len(gone)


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
            sql = "DELETE FROM passages WHERE project = %s AND id BETWEEN %s AND %s"
            server.rows(sql, project, *id_range(number))
            server.rows("DELETE FROM frames WHERE project = %s AND session = %s", project, number)
            server.rows(_DISOWN, project, id)
