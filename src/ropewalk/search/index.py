"""What search needs of an index. The local store has one, and so has the team archive."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from ropewalk.events import Event, Session
from ropewalk.store.passages import Match, Scope, Term


class Index(Protocol):
    """Passages, looked up by their words."""

    def matching(self, terms: Sequence[Term], scope: Scope) -> list[Match]:
        """The passages that meet every term."""

    def holding(self, phrases: Sequence[str]) -> set[int]:
        """The ids of passages where these phrases all stand close together."""

    def known(self, phrases: Iterable[str]) -> list[str]:
        """Those of the phrases that any passage holds."""

    def containing(self, text: str, scope: Scope, any_case: bool = False) -> list[Match]:
        """The passages with this very text in them."""

    def events(self, ids: Sequence[int]) -> list[Event]:
        """The events with these ids, not joined."""

    def sizes(self, scope: Scope) -> dict[int, int]:
        """How many events each session in scope has, by its number."""

    def session(self, number: int) -> tuple[Session, list[str]]:
        """A session, and the files that it changed."""
