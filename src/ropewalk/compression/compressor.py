"""Compresses a conversation turn by turn: rarely, deeply, and then with the same prefix."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from ropewalk import wire
from ropewalk.actions import ToolMapper
from ropewalk.compression import arguments
from ropewalk.compression.conversation import Conversation, State
from ropewalk.compression.history import Count
from ropewalk.compression.keeper import HasStore, keeper_of
from ropewalk.compression.limits import Limits, limits
from ropewalk.compression.plan import Plan, sealed, with_pins
from ropewalk.compression.planner import GRADUAL, Outcome, Planner
from ropewalk.compression.report import Report
from ropewalk.compression.request import Request, opened
from ropewalk.compression.wishes import (
    Summarise,
    Wishes,
    check_budget,
    least,
    wishes_of,
)
from ropewalk.config import Settings
from ropewalk.events import Session, Usage
from ropewalk.llm.summary import summariser
from ropewalk.wire import Dialect

R = TypeVar("R")

_SCALES = (0.5, 3.0)  # A server that truncates or searches reports sizes far from the request's.
_STEADYING_TOKENS = 300  # Keeps a provider's own overhead on a tiny request from setting the scale.
_TIGHTENING, _LEAST_ROOM = 0.8, 500


class Compressor:
    """Call it with each request of one conversation, and send what it returns.

    `window` is the model's, in tokens. Compression starts at `trigger` and cuts to `target`, both
    shares of it. What is left as None comes from the archive's settings, or is the default.
    With an archive, the state is stored under `session`, `agent` and `thread`.
    """

    def __init__(
        self,
        window: int,
        count_tokens: Count | None = None,
        *,
        archive: HasStore | None = None,
        session: str | Session | None = None,
        agent: str = "",
        thread: str = "",
        pins: Sequence[str] = (),
        tools: Mapping[str, ToolMapper] | None = None,
        dialect: Dialect | str | None = None,
        trigger: float | None = None,
        target: float | None = None,
        policy: str | None = None,
        min_messages: int | None = None,
        protected_exchanges: int | None = None,
        max_bytes: int | None = None,
        summarise: Summarise | None = None,
        settings: Settings | None = None,
    ) -> None:
        self._settings = settings = arguments.overriding(
            settings or (archive.store.settings if archive else Settings()),
            trigger=trigger,
            target=target,
            policy=policy,
            min_messages=min_messages,
            protected_exchanges=protected_exchanges,
        )
        self.window = arguments.tokens("window", window)
        self.pins = arguments.pins(pins)
        self.last_report: Report | None = None
        self.sizes = (0, 0)  # Of the last request, and of what was returned for it.
        self._agent, self._tools = agent, arguments.tools(tools)
        self._summarise = summarise or summariser(
            settings, archive.store if archive else None, session
        )
        self._max_bytes = max_bytes
        self._dialect = dialect
        keeper_for = (
            partial(keeper_of, archive, session, agent=agent, thread=thread) if archive else None
        )
        self._conversation = Conversation(arguments.counter(count_tokens), keeper_for)
        self._lock = threading.Lock()
        self._sent: Plan | None = None  # None if the last call raised.
        self._sent_tokens = 0
        self._unrefused: State | None = None

    def __call__(self, request: R) -> R:
        """The request to send: the very same object if nothing has to change."""
        if self._settings.disable or not self._settings.compress_enabled:
            return request
        return self._turn(request, self._keep_within_limits)

    def observe(self, response: Any) -> None:
        """Calibrate the token count on the usage in the response to the last request."""
        usage = response if isinstance(response, Usage) else wire.usage(response)
        with self._lock:
            if usage and usage.prompt and self._sent_tokens:
                ratio = (usage.prompt + _STEADYING_TOKENS) / (self._sent_tokens + _STEADYING_TOKENS)
                scale = min(max(ratio, _SCALES[0]), _SCALES[1])
                self._conversation.state = self._conversation.state._replace(scale=scale)

    def accepted(self) -> None:
        """The provider took the last request, so its prefix is the one to fall back on."""
        with self._lock:
            if self._sent is not None and self._sent != self._conversation.state.accepted:
                self._conversation.update(accepted=self._sent)
            refused, self._unrefused = self._unrefused, None
            if refused and refused.plan != refused.accepted and self._conversation.keeper:
                self._conversation.keeper.retract()

    def rejected(self, request: R) -> R:
        """What to send after a refusal, or after compressing raised.

        That is the last accepted prefix with the new turns, or else the original without stale
        thinking. After a refusal it is kept to for as long as it fits the window.
        """
        return self._turn(request, partial(self._fall_back, self._sent))

    def excused(self) -> None:
        """The fallback was refused too, so the rewrite was not at fault: go back to it."""
        with self._lock:
            if self._unrefused:
                self._conversation.update(**self._unrefused._asdict())
            self._unrefused = None

    def tighten(self, request: R, limit: int | None = None) -> R:
        """What to send after the provider said "too long". `limit` is its window, if it said."""
        return self._turn(request, partial(self._tighten, limit))

    def _turn(self, request: R, decide: Callable[[Request], None]) -> R:
        conversation = self._conversation
        with self._lock:
            self._sent, self._sent_tokens, self.sizes = None, 0, (0, 0)
            taken = opened(request, self._dialect)
            if not taken.items:
                return request
            conversation.follow(taken)
            decide(taken)
            sent: R = conversation.outgoing(taken)
            self._sent, self._sent_tokens = conversation.state.plan, conversation.tokens()
            scale = conversation.state.scale
            self.sizes = (
                round(scale * conversation.history.total()),
                round(scale * self._sent_tokens),
            )
            return sent

    def _keep_within_limits(self, request: Request) -> None:
        conversation, history = self._conversation, self._conversation.history
        current, bounds = conversation.tokens(), self._limits(request)
        bulky = bool(self._max_bytes and conversation.weight() > self._max_bytes)
        gradual = self._settings.compress_policy == "gradual"
        start = bounds.window * GRADUAL["light"] if gradual else bounds.trigger
        due = (
            current + bounds.predicted(conversation.growth) > start
            and len(history.messages) >= self._settings.compress_min_messages
            and not conversation.state.paused
        )
        if bulky or current > bounds.hard or (due and not gradual):
            check_budget(history, self._wishes().pins, bounds.window)
            planner = self._planner()
            unseen = history.last("assistant") + 1
            budget = bounds.budget(history.size(unseen), planner.typed(unseen), planner.typed(0))
            outcome = planner.within(max(budget, planner.least), self._max_bytes)
            if bulky or outcome.size < current:
                return self._adopt(planner, outcome)
        elif due:
            planner = self._planner()
            if step := planner.gradually(current, bounds.window, bounds.target):
                return self._adopt(planner, step)
        return self._add_new_pins()

    def _fall_back(self, refused: Plan | None, _: Request) -> None:
        conversation = self._conversation
        state = conversation.state
        plan = state.accepted
        if plan == refused or not plan.suits(conversation.history):
            plan = conversation.stripped()
        self._unrefused = state
        conversation.update(plan=plan, paused=state.paused or refused is not None)

    def _tighten(self, limit: int | None, request: Request) -> None:
        conversation, planner = self._conversation, self._planner()
        current, scale = conversation.tokens(), conversation.state.scale
        movable = max(current - planner.least, 0)
        if limit:  # The request was over it, whatever the counter says.
            room = limit - min(request.dialect.reply_tokens(request.body), limit // 4)
            scale = max(scale, min(room / current, _SCALES[1]))
        ceiling = limit or int(scale * (planner.least + max(_TIGHTENING * movable, _LEAST_ROOM)))
        conversation.update(scale=scale, ceiling=ceiling)
        budget = min(self._limits(request).target, planner.least + movable // 2)
        self._adopt(planner, planner.within(max(budget, planner.least), self._max_bytes))

    def _limits(self, request: Request) -> Limits:
        state, settings = self._conversation.state, self._settings
        window = min(self.window, state.ceiling or self.window) / state.scale
        reply = request.dialect.reply_tokens(request.body) / state.scale
        fixed = least(self._conversation.history, state.plan.pins or self.pins)
        return limits(window, settings.compress_trigger, settings.compress_target, reply, fixed)

    def _wishes(self) -> Wishes:
        conversation = self._conversation
        wishes = wishes_of(self._settings, self.pins, self._summarise)
        wishes = wishes._replace(intact=conversation.state.intact, keep_last=True)
        return conversation.keeper.with_pins(wishes) if conversation.keeper else wishes

    def _planner(self) -> Planner:
        history, keeper = self._conversation.history, self._conversation.keeper
        return Planner(history, self._wishes(), self._tools, keeper, self._agent)

    def _adopt(self, planner: Planner, outcome: Outcome) -> None:
        conversation = self._conversation
        conversation.update(plan=sealed(outcome.plan, conversation.history), paused=False)
        self.last_report = planner.report(outcome, conversation.state.scale)
        if conversation.keeper:
            conversation.keeper.note(self.last_report)

    def _add_new_pins(self) -> None:
        """Pins made since the last compression go after the newest message, to spare the cache."""
        state, history = self._conversation.state, self._conversation.history
        if state.plan.changes and history.grew and not state.paused:
            plan = with_pins(state.plan, history, self._wishes().pins)
            if plan is not state.plan:
                self._conversation.update(plan=sealed(plan, history))
