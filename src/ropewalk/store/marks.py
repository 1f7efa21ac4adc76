"""The rows that lead to a project. Each is `KIND:KEY`, and some have a tab and a value."""

from functools import lru_cache

from ropewalk import codec
from ropewalk.store.checkouts import Checkout
from ropewalk.store.database import Database
from ropewalk.store.folders import parents

CHECKOUT = "checkout:"  # Its key, and a `Checkout` as JSON.
PATH = "path:"  # The top of a worktree, or of a project that is in no checkout.
WAS = "was:"  # An id that the project had, or had a part of; and the project.
TIE = "tie:"  # The id of a pin or an added fact, and the key of the checkout where it was made.
KEPT = "kept:"  # An id from store format 1, which lasts until its project is split.
PENDING = "pending:"  # A regrouping is due, after the step that is named.
GROUPED = "grouped:"  # A regrouping has been finished. Format 1 has had none.
FORMAT_1 = ("clone:", "root:", "remote:")
UNDECIDED = "?"  # Starts the value of a tie that a split could not tell.

_MAX_DEPTH = 64  # Folders.
_RANGE = "mark >= ?1 AND mark < ?1 || x'ff'"


class Marks:
    """Reads and writes the table `marks`."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def owner(self, mark: str) -> str:
        """The id of the project that has exactly this mark; empty if none has."""
        return self._db.value("SELECT project FROM marks WHERE mark=?", mark) or ""

    def starting(self, start: str, project: str | None = None) -> list[tuple[str, str]]:
        """The rest of each mark that starts so, with its project."""
        sql = f"SELECT mark, project FROM marks WHERE {_RANGE} AND project=coalesce(?2, project)"
        return [(mark[len(start) :], id) for mark, id in self._db.rows(sql, start, project)]

    def put(self, mark: str, project: str) -> None:
        """Give a mark to a project."""
        self._db.rows("INSERT OR REPLACE INTO marks VALUES (?, ?)", mark, project)

    def drop(self, start: str, project: str | None = None) -> None:
        """Delete the marks that start so."""
        sql = f"DELETE FROM marks WHERE {_RANGE} AND project=coalesce(?2, project)"
        self._db.rows(sql, start, project)

    def checkouts(self, project: str | None = None, key: str = "") -> dict[Checkout, str]:
        """All checkouts, or a project's, or the one with a key; each with its project."""
        rows = self.starting(f"{CHECKOUT}{key}\t" if key else CHECKOUT, project)
        return _checkouts(rows)

    def project_of(self, key: str) -> str:
        """The project that has the checkout with this key, also by a mark of format 1."""
        return next(iter(self.checkouts(key=key).values()), "") or self.owner(key)

    def holding(self, path: str) -> dict[Checkout, str]:
        """The checkouts that may have had a worktree at this normal path or above it."""
        spelt = [codec.dumps(above).decode() for above in parents(path)]
        holds = " OR ".join(["instr(mark, ?)"] * len(spelt[:_MAX_DEPTH]))
        sql = f"SELECT mark, project FROM marks WHERE {_RANGE} AND ({holds})"
        return _checkouts(self._db.rows(sql, CHECKOUT, *spelt[-_MAX_DEPTH:]))

    def put_checkout(self, checkout: Checkout, project: str) -> None:
        """Store a checkout in place of what was known of it."""
        start = f"{CHECKOUT}{checkout.key}\t"
        self.drop(start)
        self.put(start + codec.dumps(checkout._asdict()).decode(), project)
        for folder in checkout.folders:
            if self.owner(PATH + folder) != project:
                self.put(PATH + folder, project)

    def former_ids(self, project: str) -> set[str]:
        """A project's id, and those of the projects that it came from."""
        return {project, *(rest.partition("\t")[0] for rest, _ in self.starting(WAS, project))}

    def ties(self, project: str) -> dict[str, set[str]]:
        """For a project's pins and added facts, the keys of the checkouts that each was made in."""
        found: dict[str, set[str]] = {}
        for rest, _ in self.starting(TIE, project):
            note, _, checkout = rest.partition("\t")
            found.setdefault(note, set()).add(checkout)
        return found

    def tie(self, note: str, checkout: str, project: str) -> None:
        """Add a place where a pin or an added fact was made."""
        self.drop(f"{TIE}{note}\t{UNDECIDED}", project)
        self.put(f"{TIE}{note}\t{checkout}", project)

    def untie(self, note: str, project: str) -> None:
        """Forget where a pin or an added fact was made."""
        self.drop(f"{TIE}{note}\t", project)


def _checkouts(rows: list[tuple[str, str]]) -> dict[Checkout, str]:
    return {one: id for mark, id in rows if (one := _load(mark.rpartition("\t")[2]))}


@lru_cache(4096)
def _load(text: str) -> Checkout | None:
    """A repair can keep a row with a wrong letter. Git tells of that checkout again."""
    try:
        fields = Checkout._field_defaults | codec.loads(text.encode())
        values = [fields[name] for name in Checkout._fields]
    except (ValueError, KeyError, TypeError):
        return None
    return Checkout._make(tuple(value) if isinstance(value, list) else value for value in values)
