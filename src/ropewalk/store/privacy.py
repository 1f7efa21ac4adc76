"""The one decision whether something of a session may be stored, synced or sent to a model."""

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from ropewalk import config
from ropewalk.codec import storable
from ropewalk.errors import InputError
from ropewalk.events import Place
from ropewalk.exclusion import Exclusions
from ropewalk.store.projects import Project

if TYPE_CHECKING:
    from ropewalk.store import Store

PRIVATE = "the session is private"


class Privacy:
    """Each answer is why something must be kept out: `PRIVATE`, or the rule that excludes it.

    An empty answer lets it in. Whatever cannot be found out raises, so nothing gets in then.
    It holds the rules as they were when `Store.privacy()` made it, so keep it for one job only.
    """

    def __init__(self, store: "Store") -> None:
        self._store, self._db = store, store.database
        with suppress(InputError):  # While the file is half edited, what was read before holds.
            store.settings = store.settings._replace(
                archive_exclude=config.user_exclusions(store.home)
            )
        self._rules = Exclusions(
            store.settings.archive_exclude,
            store.home,
            lambda folder: store.projects.identify(folder).project,
        )

    def refusal(self, session: str = "", places: Iterable[Place] = ()) -> str:
        """Why a session, with all the places where it has been and these, is kept out."""
        if self._store.transcripts.is_withheld(session):
            return PRIVATE
        rows = self._db.rows("SELECT rule FROM excluded WHERE session=?", session)
        if standing := [rule for (rule,) in rows if self._rules.stands(rule)]:
            return str(standing[0])
        if rule := self._rules.rule_for(places):
            return rule
        sql = "SELECT folder, places.cwd FROM places JOIN sessions ON number=session WHERE id=?"
        return self._rules.rule_for(map(Place._make, self._db.rows(sql, session)))

    def enter(self, session: str, places: Iterable[Place]) -> str:
        """As `refusal`, for places where the session is now. One that is excluded stays so."""
        rule = self.refusal(session, places)
        if session and rule not in ("", PRIVATE):
            row = (storable(session), storable(rule))
            if not self._db.rows("SELECT 1 FROM excluded WHERE session=? AND rule=?", *row):
                self._db.rows("INSERT OR IGNORE INTO excluded VALUES (?, ?, ?)", *row, time.time())
        return rule

    def enter_live(self, session: str, places: Iterable[Place]) -> str:
        """As `enter`, for the session that this process serves, which `disable` makes private."""
        if self._store.settings.disable:
            if session:
                self._store.transcripts.withhold(session)
            return PRIVATE
        return self.enter(session, places)

    def project_refusal(self, project: Project) -> str:
        """Why a project is kept out as a whole: by its name, or by all of its folders."""
        sql = "SELECT DISTINCT cwd FROM sessions WHERE project=? AND cwd<>''"
        rules = [self._rules.rule_for([Place(f, f)]) for (f,) in self._db.rows(sql, project.id)]
        return self._rules.rule_for_project(project) or min(rules, default="")

    def stands(self, rule: str) -> bool:
        """Whether a rule that once kept something out is still in force."""
        return self._rules.stands(rule)

    def has_rules(self) -> bool:
        """Whether anything is known to be excluded."""
        return bool(self._store.settings.archive_exclude or self.excluded())

    def excluded(self) -> dict[str, int]:
        """How many sessions each rule keeps out."""
        rows = self._db.rows("SELECT rule, count(*) FROM excluded GROUP BY rule")
        return {rule: count for rule, count in rows if self.stands(rule)}
