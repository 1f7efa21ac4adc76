"""One request's way through its conversation's compressor, and what the answer teaches it."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from ropewalk import codec, log
from ropewalk.compression import Compressor, Report
from ropewalk.events import Usage
from ropewalk.stats.prices import Model
from ropewalk.stats.savings import Meter, Savings
from ropewalk.wire import Dialect, Json, traffic

Fault = Callable[[BaseException | str], None]


class Call(NamedTuple):
    """A request that holds a conversation. The names of its headers are in lower case."""

    dialect: Dialect
    headers: Mapping[str, str]
    body: bytes
    request: Json
    caller: traffic.Caller
    opening: traffic.Opening
    thread: str  # Tells apart the conversations of one agent, such as a title's from the main one.
    model: str


class Conversation:
    """What lasts from one request to the next. `lock` guards all of it."""

    def __init__(
        self, compressor: Compressor, cut_at: float, model: Model, project: str, shadow: bool
    ) -> None:
        self.compressor, self._cut_at = compressor, cut_at
        self.model, self.project, self.shadow = model, project, shadow
        self.lock = threading.Lock()
        self.meter = Meter()
        self.size = 0  # Of the newest request, in bytes.
        self.unheard: Turn | None = None  # The turn whose answer the compressor still waits for.
        self.counted: Report | None = None  # The newest compression that was paid for.
        self.overflowed = False
        self.asked_to_compact = False

    def may_be_cut(self, size: int) -> bool:
        """A guess, from its bytes, at whether the next request will take real work."""
        expected = self.compressor.sizes[1] + (size - self.size) / 3
        return not self.shadow and expected > 0.9 * self._cut_at


class Turn:
    """`body` is what to send. No method raises: a fault is logged, and the request goes on."""

    def __init__(self, call: Call, conversation: Conversation, fault: Fault) -> None:
        self.call, self.conversation, self.body = call, conversation, call.body
        self._compressor, self._fault = conversation.compressor, fault
        self._tap: traffic.Tap | None = None
        self._sizes = (0, 0)
        self._report: Report | None = None
        self._fell_back = False

    def prepare(self) -> None:
        """Compress the request. In shadow mode that waits until the response is over."""
        conversation = self.conversation
        with conversation.lock:
            if not conversation.shadow:
                overflowed, conversation.overflowed = conversation.overflowed, False
                self._rewrite(self._compressor.tighten if overflowed else self._compressor)

    def retry(self, status: int, error: bytes) -> bool:
        """Take a refusal. Returns whether there is now another `body` that is worth sending."""
        if self.conversation.shadow:
            return False
        refused, text = self.body, error[:4000].decode("utf-8", "replace")
        with self.conversation.lock:
            if traffic.too_long(status, text):
                limit = traffic.named_limit(text)
                log.debug(f"proxy: the upstream finds the request too long (its limit: {limit})")
                self._rewrite(lambda request: self._compressor.tighten(request, limit))
                return len(self.body) < len(refused)
            if self._fell_back:  # Refused both ways, so compressing was not the cause.
                with self._logging_faults():
                    self._compressor.excused()
                return False
            if refused is self.call.body:
                return False
            self._fault(f"the upstream refused a compressed request: {self._scrubbed(text)}")
            self._fell_back = True
            self._rewrite(self._compressor.rejected)
            return True

    def answered(self, content_type: str) -> traffic.Tap:
        """The upstream took the request. Returns what the response should be fed to."""
        self._tap = traffic.Tap(self.call.dialect, content_type)
        return self._tap

    def finish(self) -> Savings | None:
        """The response is over, or broken off. Returns what it saved, if the upstream took it."""
        conversation = self.conversation
        with conversation.lock:
            if self._tap:
                self._tap.close()
                if conversation.shadow:
                    self._rewrite(self._compressor)
            if conversation.unheard is self:
                self._tell_compressor()
            if not self._tap or self._tap.too_long:
                return None
            before, after = self._sizes
            usage, model = self._tap.usage, conversation.model
            if not usage.prompt:  # With only an estimate, there is no telling what was cached.
                usage, model = Usage(before if conversation.shadow else after), Model()
            cut = self._report is not conversation.counted
            conversation.counted = self._report
            savings = conversation.meter.measure(
                model, usage, self._kept(), cut or self._fell_back, conversation.shadow
            )
        compressions = int(cut and not self._fell_back)
        return savings._replace(
            compressions=compressions, api_equivalent=self.call.caller.subscription
        )

    def _rewrite(self, step: Callable[[Json], Json]) -> None:
        conversation, request = self.conversation, self.call.request
        if conversation.unheard:  # A quick client is back before its last response is over.
            conversation.unheard._tell_compressor()
        self.body, self._sizes, self._report = self.call.body, (0, 0), conversation.counted
        for attempt in (step, self._compressor.rejected):
            with self._logging_faults():
                sent = attempt(request)
                if sent is not request and not conversation.shadow:
                    self.body = codec.dumps(sent)
                self._sizes, self._report = self._compressor.sizes, self._compressor.last_report
                conversation.unheard = self
                return

    def _tell_compressor(self) -> None:
        conversation = self.conversation
        conversation.unheard = None
        if self._tap and self._tap.too_long:
            conversation.overflowed = True
        elif self._tap:
            share = self._kept() if conversation.shadow else 1
            with self._logging_faults():
                self._compressor.observe(Usage(round(self._tap.usage.prompt * share)))
                self._compressor.accepted()

    @contextmanager
    def _logging_faults(self) -> Iterator[None]:
        try:
            yield
        except Exception as problem:
            self._fault(problem)

    def _kept(self) -> float:
        before, after = self._sizes
        return after / before if before and after else 1

    def _scrubbed(self, text: str) -> str:
        """An upstream's error can repeat any header, and redaction knows only some keys' shapes."""
        words = {word for value in self.call.headers.values() for word in value.split()}
        for word in sorted(words, key=len, reverse=True):
            text = text.replace(word, "[header]") if len(word) > 5 else text
        return text
