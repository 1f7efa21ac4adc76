"""What was erased or rewritten here, and has yet to be in a team archive."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from ropewalk.store.notes import Notes

Kind = Literal["forgotten", "rewritten", "fact"]
OPTED_IN = "team-project"
_SHARED, _DUE = "team-shared", "team-due"


class TeamDues:
    """Needs no connection, so that a command with none can still say what is left to do."""

    def __init__(self, notes: Notes) -> None:
        self._notes = notes

    def note_shared(self, project: str, server: str) -> None:
        """A server has something of a project, whether or not that is still opted in."""
        self._notes.put(_SHARED, f"{server} {project}", server, project=project)

    def add(self, kind: Kind, id: str, project: str) -> None:
        """Note a session or a fact of a project."""
        notes = (n for topic in (OPTED_IN, _SHARED) for n in self._notes.all(topic, None, project))
        before = self._notes.get(_DUE, f"{kind} {id}") or {"servers": []}
        servers = sorted({*before["servers"], *(note.value for note in notes)})
        self._notes.put(_DUE, f"{kind} {id}", {"servers": servers, "done": []})

    def due(self, kind: Kind, server: str) -> list[str]:
        """Their ids. A server that is not known to have them is asked too."""
        notes = (note for note in self._notes.all(_DUE) if server not in note.value["done"])
        return [note.key.partition(" ")[2] for note in notes if note.key.startswith(f"{kind} ")]

    def settle(self, kind: Kind, ids: Iterable[str], server: str) -> None:
        """They have been dealt with on this server."""
        for key in (f"{kind} {id}" for id in ids):
            if value := self._notes.get(_DUE, key):
                self._notes.put(_DUE, key, value | {"done": [*value["done"], server]})

    def pending(self) -> list[str]:
        """A sentence for each server that still has something."""
        values = (note.value for note in self._notes.all(_DUE))
        counts = Counter(s for one in values for s in one["servers"] if s not in one["done"])
        return [
            f"the team archive at {server} (deletions pending: {count});"
            " with ROPEWALK_TEAM_URL set to it, run `ropewalk sync`"
            for server, count in counts.items()
        ]
