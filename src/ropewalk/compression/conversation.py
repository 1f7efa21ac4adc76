"""One conversation's history, and the plan that its requests go out under."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

from ropewalk import codec, wire
from ropewalk.compression.history import Count, History
from ropewalk.compression.keeper import Keeper
from ropewalk.compression.plan import Plan, sealed, without_stale_thinking
from ropewalk.compression.request import Request

_PLANS = ("plan", "accepted")


class State(NamedTuple):
    """All that has to outlive the process."""

    plan: Plan = Plan()
    accepted: Plan = Plan()
    paused: bool = False  # After a refusal, nothing is rewritten while the window holds it.
    scale: float = 1.0  # The provider's tokens for each of the counter's.
    ceiling: int = 0  # The window, if the provider has shown it to be smaller.

    @property
    def intact(self) -> int | None:
        """Thinking from this message on may have been made under a rewritten prefix."""
        plans = (self.plan, self.accepted)
        return min((plan.intact for plan in plans if plan.intact is not None), default=None)


class _Prefix:
    """What a plan makes of the messages that it covers, measured once."""

    def __init__(self, plan: Plan, history: History) -> None:
        self.plan = plan
        self._items = plan.apply(history.dialect, history.items(plan.covered))
        self.tokens = history.size_of(self._items)

    @cached_property
    def bytes(self) -> int:
        return len(codec.dumps(self._items))


class Conversation:
    def __init__(self, count: Count, keeper_for: Callable[[History], Keeper] | None) -> None:
        self.history = History(wire.named("chat"), count)
        self.state = State()
        self.keeper: Keeper | None = None
        self.growth = 0.0  # The tokens that a turn has lately added.
        self._count, self._keeper_for = count, keeper_for
        self._originals: list[Any] = []
        self._held = Plan()  # The plan that the last request came in under.
        self._prefix: _Prefix | None = None

    def follow(self, request: Request) -> None:
        """Take the next request: the whole history, or our last output with turns added."""
        if request.dialect is not self.history.dialect:
            old, self.history = self.history, History(request.dialect, self._count)
            self.history.follow({}, old.items())
        history, plan = self.history, self.state.plan
        restored = plan.undo(history, request.items)
        self._originals, self._held = (restored, plan) if restored else (request.items, Plan())
        known, before = len(history.messages), history.size()
        shared = history.follow(request.body, self._originals)
        if history.reworded:
            self._prefix = None
        if shared <= history.first("user", "assistant") or (self._keeper_for and not self.keeper):
            self._start_over()
        else:
            if shared == known and history.grew:
                self.growth += (history.size() - before - self.growth) / 4
            if plan.covered <= shared <= history.last("assistant"):
                self.state = self.state._replace(accepted=plan)  # It was answered.
            if shared > plan.covered:
                return
        if not self.state.plan.suits(history):
            stripped = self.stripped()
            self.update(plan=stripped, accepted=stripped, paused=False)

    def update(self, **changes: Any) -> None:
        """Change the state, in the archive too."""
        self.state = self.state._replace(**changes)
        if self.keeper:
            fields = self.state._asdict()
            self.keeper.save(fields | {name: fields[name].to_json() for name in _PLANS})

    def stripped(self) -> Plan:
        """The plan that sends the original, less any thinking made under a rewritten prefix."""
        return sealed(without_stale_thinking(Plan(), self.history, self.state.intact), self.history)

    def tokens(self) -> int:
        """The size of the request under the plan."""
        return self.history.fixed + self._sent().tokens + self.history.size(self.state.plan.covered)

    def weight(self) -> int:
        """The bytes of its messages."""
        return self._sent().bytes + self.history.weight(self.state.plan.covered)

    def outgoing(self, request: Request) -> Any:
        """The last request under the plan."""
        if self.state.plan == self._held or not (self.state.plan.changes or self._held.changes):
            return request.given
        return request.with_items(self.state.plan.apply(request.dialect, self._originals))

    def _start_over(self) -> None:
        """This is another conversation than the last, though the archive may know it."""
        if not self._keeper_for:
            self.state = State(scale=self.state.scale, ceiling=self.state.ceiling)
            return
        keeper = self._keeper_for(self.history)
        stored = keeper.load() or {"scale": self.state.scale, "ceiling": self.state.ceiling}
        plans = {name: Plan.from_json(stored[name]) for name in _PLANS if name in stored}
        self.keeper, self.state = keeper, State(**stored | plans)

    def _sent(self) -> _Prefix:
        if not self._prefix or self._prefix.plan is not self.state.plan:
            self._prefix = _Prefix(self.state.plan, self.history)
        return self._prefix
