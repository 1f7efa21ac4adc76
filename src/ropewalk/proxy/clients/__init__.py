"""How each client is pointed at the proxy for one run, with no config file changed.

A client's module has `route(launch)`. It finds the upstream that the user configured, asks
`launch.listen` for a URL that leads there, and adds to the launch's arguments or environment.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from ropewalk.errors import RopewalkError
from ropewalk.proxy.upstream import Upstream

# By client. Its module here has the name of its program.
PROGRAMS = {"claude-code": "claude", "codex": "codex", "opencode": "opencode"}


class UnroutableError(RopewalkError):
    """The client is set up in a way that the proxy cannot serve, so it runs without it."""


class Launch(NamedTuple):
    """A client that is about to start."""

    program: str
    arguments: list[str]
    environment: dict[str, str]
    listen: Callable[[Upstream], str]  # Returns what the client should use for the base URL.
    scratch: str  # A private folder that lasts as long as the client.

    def has(self, *flags: str) -> bool:
        """Whether the user gave one of these flags."""
        return any(word in flags for word in self._options())

    def values(self, *names: str) -> Iterator[tuple[int, str]]:
        """Each value that the user gave an option, with the index of the word after it."""
        words = self._options()
        for at, word in enumerate(words):
            name, equals, value = word.partition("=")
            if word in names and at + 1 < len(words):
                yield at + 2, words[at + 1]
            elif equals and name in names:
                yield at + 1, value
            elif word[:2] in names and word[2:]:
                yield at + 1, word[2:]

    def last(self, *names: str) -> str:
        """The value of an option; empty if it was not given."""
        return ["", *(value for _, value in self.values(*names))][-1]

    def override(self, names: Sequence[str], value: str) -> None:
        """Add an option just after the user's last use of it, where it wins at any subcommand."""
        at = max((after for after, _ in self.values(*names)), default=0)
        self.arguments[at:at] = [names[0], value]

    def _options(self) -> list[str]:
        return list(takewhile(lambda word: word != "--", self.arguments))
