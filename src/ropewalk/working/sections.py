"""A tracker's state as the sections of a brief. Each lists its best items first."""

from collections.abc import Collection, Iterable, Mapping

from ropewalk import actions
from ropewalk.events import Event
from ropewalk.facts import prose
from ropewalk.working.layout import Count, Item, Section, fitted
from ropewalk.working.records import Command, File
from ropewalk.working.tracking import Tracker

_NUDGES = prose.word_set(
    "yes yeah yep y ok okay sure please go ahead on continue proceed do it that this them both "
    "all and now then try again retry resume carry keep going sounds looks good great lgtm "
    "thanks thank you the option first second a b c 1 2 3 fix with no next from where left off"
)
_RECENT_CALLS = 60  # A failure that was left alone for longer is not the one being worked on.
_MOST_FAILING = 3
_ERROR_CHARS = 200


def state_text(
    events: Iterable[Event],
    budget: int,
    count_tokens: Count | None = None,
    tools: Mapping[str, actions.ToolMapper] | None = None,
) -> str:
    """Todos, changed files and commands after one agent's events, in `budget` tokens; not framed.

    The person's words and the facts are left out, since a compression has tiers for those.
    """
    events = list(events)
    state = Tracker(events[0].agent if events else "", tools).add(events)
    found = [todos(state), failing(state), changes(state), commands(state)]
    return fitted([one._replace(share=one.share * 2) for one in found], budget, count_tokens)


def requests(state: Tracker) -> list[Section]:
    """What was last asked, and whatever that cannot be understood without."""
    if not state.requests:
        return []
    *earlier, last = state.requests
    needed = [last]
    for request in reversed(earlier):
        if request.status != "open" and not _leans_back(needed[-1].text, state):
            break
        needed.append(request)
    title = "Open request" if last.status == "open" else "Latest request"
    title += ", from the parent agent" if state.agent else ", in the user's words"
    before = [Item(said.text, said.ref, -at, True) for at, said in enumerate(needed[1:])]
    found = [
        Section("request", title, [Item(last.text, last.ref, may_cut=True)], 0.2, 0.3),
        Section("request", "It follows on from", before, 0.1, 0.15),
    ]
    if state.proposal and _is_nudge(last.text):
        proposal = Item(state.proposal.text, state.proposal.ref, may_cut=True)
        found.append(Section("request", "It answers the agent's words", [proposal], 0.08, 0.1))
    if state.reply:
        reply = Item(state.reply.text, state.reply.ref, may_cut=True)
        found.append(Section("request", "The agent's last words since", [reply], 0.07, 0.1))
    return found


def instructions(state: Tracker, outdated: Collection[str] = ()) -> Section:
    """The person's rules and corrections. The first and the newest are the last to be left out."""
    said = [one for one in state.instructions.values() if one.text not in outdated]
    order = sorted(
        range(len(said)),
        key=lambda at: (said[at].status == "passing", min(2 * at, len(said) - 1 - at)),
    )
    items = [Item(said[at].text, said[at].ref, at) for at in order]
    return Section("instructions", "The user's instructions (later ones win)", items, 0.25)


def todos(state: Tracker) -> Section:
    """The open todos, the active one with its files; else the plan that the person approved."""
    items = []
    for todo in sorted(state.todos, key=lambda todo: todo.status != "in_progress"):
        if todo.status == "in_progress":
            files = [file.path for file in state.changed if file.todo == todo.text][-5:]
            text = f"in progress: {todo.text}" + f" (changed: {', '.join(files)})" * bool(files)
            items.append(Item(text, may_cut=True))
        elif todo.status == "pending":
            items.append(Item(f"to do: {todo.text}"))
    if not state.todos and state.plan:
        plan = Item(state.plan.text, state.plan.ref, may_cut=True)
        return Section("todos", "The plan that the user approved", [plan], 0.1, 0.2)
    done = len(state.todos) - len(items)
    return Section("todos", f"Todos ({done} of {len(state.todos)} done)", items, 0.15)


def failing(state: Tracker) -> Section:
    """The newest failure of each job that has not succeeded since."""
    newest = {command.job: command for command in state.failing}
    items = []
    for command in sorted(newest.values(), key=lambda command: -command.call)[:_MOST_FAILING]:
        if command.runs > 1 or state.calls - command.call < _RECENT_CALLS:
            text = f"failed: `{command.line}`"
            text += " (files changed since)" * (state.last_change > command.call)
            text += f"\noutput: {command.error[:_ERROR_CHARS]}" * bool(command.error)
            items.append(Item(text, command.ref))
    return Section("failing", "Failed when last run", items, 0.12)


def commands(state: Tracker) -> Section:
    """Those that worked: each job once before any twice, the most used and the newest first."""
    by_job: dict[str, list[Command]] = {}
    for command in reversed(state.worked):
        by_job.setdefault(command.job, []).append(command)
    ranked = sorted(
        (nth, -sum(one.runs for one in same) / (30 + state.calls - same[0].call), command)
        for same in by_job.values()
        for nth, command in enumerate(same)
    )
    items = [Item(f"`{command.line}`") for *_, command in ranked]
    return Section("commands", "Commands that worked", items, 0.12, 0.2)


def changes(state: Tracker) -> Section:
    """The files that the agent changed."""
    items = [Item(f"{file.change} {file.path}", file.change_ref) for file in state.changed[::-1]]
    return Section("changes", "Files changed, newest first", items, 0.2, 0.35)


def reads(state: Tracker) -> Section:
    """The files that the agent only read."""
    items = [Item(file.path) for file in state.read[::-1] if not file.change]
    return Section("reads", "Files only read, newest first", items, 0.05, 0.2)


def edits(state: Tracker) -> Section:
    """Lines that the agent wrote, for a budget with room to spare."""
    items = [_edit(file) for file in state.changed[::-1] if file.written]
    return Section("edits", "Some lines written, as file text and not in file order", items, 0)


def _edit(file: File) -> Item:
    return Item(f"{file.path.rpartition('/')[2]}\n{file.written}")


def _is_nudge(text: str) -> bool:
    return len(text) < 80 and _NUDGES.issuperset(prose.words(text))


def _leans_back(text: str, state: Tracker) -> bool:
    """Whether a prompt only urges or corrects, and so names no task."""
    said = prose.sentences(text) if len(text) < 200 else [text]
    return _is_nudge(text) or all(sentence in state.instructions for sentence in said)
