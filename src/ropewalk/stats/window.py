"""What fills an agent's window now."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ropewalk import codec, facts, readers, wire
from ropewalk.config import Settings
from ropewalk.errors import InputError
from ropewalk.events import Action, Event, Session
from ropewalk.stats import outlook, prices
from ropewalk.stats.cuts import Cut, cuts
from ropewalk.stats.labels import done_by, kind_of, label_of, short_path
from ropewalk.stats.replies import Reply, replies
from ropewalk.store import Store
from ropewalk.tokens import estimate
from ropewalk.working import Tracker, tracker

_SCALES = (0.5, 2.0)  # A model's tokens for each estimated one. More is not in the transcript.
_GROWTH_TURNS = 10


class Item(NamedTuple):
    """One event in the window."""

    kind: str
    tool: str
    label: str
    tokens: int
    ref: str


class Reread(NamedTuple):
    """A file whose lines are in the window more than once. `tokens` are those of the copies."""

    path: str
    reads: int
    tokens: int


class Inspection(NamedTuple):
    """All sizes are in tokens, and `by_kind` sums to `tokens`."""

    session: str
    title: str
    model: str
    tokens: int
    measured: bool  # The provider counted them. Otherwise they are an estimate.
    by_kind: dict[str, int]
    largest: list[Item]
    repeated_reads: list[Reread]
    window: int  # 0 when unknown.
    trigger: int
    until_compression: int
    turns_until_compression: int | None
    tiers: dict[str, int]  # As compressing now would leave them.
    would_save: int
    cuts: int  # Compressions and compactions so far.
    state: dict[str, Any]

    def as_json(self) -> dict[str, Any]:
        """With objects in place of tuples."""
        return self._asdict() | {
            "largest": [item._asdict() for item in self.largest],
            "repeated_reads": [read._asdict() for read in self.repeated_reads],
        }


class Wanted(NamedTuple):
    """How many items to list, and a window and a budget in place of the model's own."""

    limit: int = 8
    window: int | None = None
    budget: int | None = None


def inspect(store: Store, session: str | None = None, wanted: Wanted | None = None) -> Inspection:
    """An archived session's window. With none named, the newest in the working folder's project."""
    found = store.session(session) if session else _newest_here(store)
    agent, events = _one_agent(store.events(found.id), session or "")
    pins = [pin.text for pin in facts.pins(store, found.id)]
    made = cuts(store, found.id, events, agent)
    state = tracker(store, found.id, agent)
    return _inspect(found, events, made, state, store.settings, wanted or Wanted(), pins)


def inspect_bytes(
    data: bytes, name: str, settings: Settings, wanted: Wanted | None = None
) -> Inspection:
    """The window of a transcript or an API request, which is not archived."""
    document: Any = None
    fixed, model = 0, ""
    with suppress(ValueError):
        document = codec.loads(data)
    if wire.is_request(document):
        dialect = wire.detect(document)
        request: Any = document if isinstance(document, dict) else {dialect.key: document}
        session, events = Session("", dialect.name, name), dialect.events(request)
        fixed = sum(estimate(codec.dumps(one).decode()) for one in dialect.fixed(request) if one)
        model = str(request.get("model") or "")
    elif sessions := [pair for pair in readers.read_bytes(data, name) if pair[1]]:
        session, events = sessions[-1]
    else:
        raise InputError(f"{name} holds no conversation")
    agent, events = _one_agent(events, "")
    made, state = cuts(None, "", events), Tracker(agent).add(events)
    return _inspect(session, events, made, state, settings, wanted or Wanted(), (), fixed, model)


def _newest_here(store: Store) -> Session:
    if found := store.sessions(store.project(".").id, limit=1):
        return found[0]
    raise InputError("this project has no session yet; name one from `ropewalk sessions`")


def _one_agent(events: list[Event], named: str) -> tuple[str, list[Event]]:
    """The sub-agent that was named, or else the main agent, or else the only one there is."""
    agents = sorted({event.agent for event in events}) or [""]
    agent = next((one for one in agents if named and one.startswith(named)), agents[0])
    return agent, [event for event in events if event.agent == agent]


def _inspect(
    session: Session,
    events: list[Event],
    made: list[Cut],
    state: Tracker,
    settings: Settings,
    wanted: Wanted,
    pins: Sequence[str],
    fixed: int = 0,
    model: str = "",
) -> Inspection:
    reported = [reply for reply in replies(events) if reply.usage.prompt]
    model = model or next((reply.model for reply in reversed(reported) if reply.model), "")
    held = _held(events, made)
    recent = [reply for reply in reported if not made or reply.at >= made[-1].at]
    if reported:
        fixed = max(reported[0].usage.prompt - _size(events[: reported[0].at]), 0)
    sizes = {at: estimate(event.content) for at, event in held.items()}
    scale, fixed, unseen, measured = _calibrated(sizes, recent[-1] if recent else None, fixed)

    done = {at: done_by(event) for at, event in held.items()}
    items = [
        Item(kind_of(e, done[at]), e.tool, label_of(e, done[at]), round(scale * sizes[at]), e.ref)
        for at, e in held.items()
    ]
    by_kind = Counter(system=fixed, unrecorded=unseen)
    for item in items:
        by_kind[item.kind] += item.tokens
    tokens = by_kind.total()

    priced = prices.lookup(model, "", settings.proxy_prices, any(one.hour_cache for one in recent))
    # A request larger than the listed window shows that this one has another.
    window = wanted.window or settings.proxy_window or priced.window * (priced.window >= tokens)
    limits = outlook.limits(settings, priced, window, fixed)
    budget = round(((wanted.budget or limits.target) - fixed) / scale)
    if cut := outlook.tiers(list(held.values()), budget, pins, settings):
        tiers = {tier: round(scale * size) for tier, size in cut.items()}
        tiers["pinned"] += fixed
    else:
        tiers = dict.fromkeys(outlook.TIERS, 0)
        tiers |= {"pinned": fixed + by_kind["prompts"], "digest": by_kind["summary"]}
        tiers["recent"] = tokens - sum(tiers.values())
    left = max(limits.trigger - tokens, 0)
    return Inspection(
        *(session.id, session.title, model, tokens, measured),
        by_kind={kind: size for kind, size in by_kind.most_common() if size},
        largest=sorted(items, key=lambda item: -item.tokens)[: wanted.limit],
        repeated_reads=_rereads(held, done, scale)[: wanted.limit],
        window=window,
        trigger=limits.trigger,
        until_compression=left,
        turns_until_compression=_turns(left, recent[-_GROWTH_TURNS:]),
        tiers=tiers,
        would_save=max(tokens - sum(tiers.values()), 0),
        cuts=len(made),
        state=_state(state, session.cwd),
    )


def _size(events: Sequence[Event]) -> int:
    return sum(estimate(event.content) for event in events)


def _held(events: list[Event], made: list[Cut]) -> dict[int, Event]:
    """The events that the last cut left, and all since, by place. A digest's place is -1."""
    places: Sequence[int] = range(made[-1].at if made else 0, len(events))
    held = {}
    if made and made[-1].by == "ropewalk":
        places = [*made[-1].kept, *places]
        held[-1] = Event("summary", "digest", made[-1].text)
    held |= {at: events[at] for at in places}
    return {at: event for at, event in held.items() if event.text or event.kind == "call"}


def _calibrated(
    sizes: dict[int, int], last: Reply | None, fixed: int
) -> tuple[float, int, int, bool]:
    """The scale of estimates, and the fixed and unrecorded tokens, that give the last count.

    A count far below the text is a mock's or a truncating server's, and is not believed.
    """
    seen = sum(size for at, size in sizes.items() if last and at < last.at)
    if not last or last.usage.prompt < seen * _SCALES[0]:
        return 1.0, fixed, 0, False
    scale = min(max((last.usage.prompt - fixed) / seen, _SCALES[0]), _SCALES[1]) if seen else 1.0
    rest = max(last.usage.prompt - round(scale * seen), 0)
    return scale, min(fixed, rest), max(rest - fixed, 0) * (scale == _SCALES[1] or not seen), True


def _rereads(held: dict[int, Event], done: dict[int, list[Action]], scale: float) -> list[Reread]:
    """Reading another part of a file is no repeat, so it goes by the lines themselves."""
    texts: dict[str, list[str]] = defaultdict(list)
    for at, event in held.items():
        for action in done[at]:
            if action.verb == "read" and action.path and action.text and not action.failed:
                texts[short_path(action.path, event.cwd)].append(action.text)
    found = []
    for path, reads in texts.items():
        seen: set[str] = set()
        repeats = tokens = 0
        for text in reads:
            lines = text.split("\n")
            again = "\n".join(line for line in lines if line in seen)
            seen.update(lines)
            if 2 * len(again) > len(text):
                repeats, tokens = repeats + 1, tokens + estimate(again)
        if repeats:
            found.append(Reread(path, repeats + 1, round(scale * tokens)))
    return sorted(found, key=lambda read: -read.tokens)


def _turns(left: int, recent: list[Reply]) -> int | None:
    grown = recent[-1].usage.prompt - recent[0].usage.prompt if recent else 0
    return left * (len(recent) - 1) // grown if grown > 0 else None


def _state(state: Tracker, folder: str) -> dict[str, Any]:
    files = ("read", "created", "modified", "deleted")
    return {
        "request": next((one.text for one in reversed(state.requests) if not one.leans), ""),
        "instructions": list(state.instructions),
        "todos": [{"text": todo.text, "status": todo.status} for todo in state.todos],
        **{name: [short_path(f.path, folder) for f in getattr(state, name)] for name in files},
        "failing": [command.line for command in state.failing],
        "calls": state.calls,
    }
