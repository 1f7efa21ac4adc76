"""A tracker's state as the sections of a brief. Each lists its best items first."""

from collections.abc import Iterable, Mapping

from ropewalk import actions
from ropewalk.events import Event
from ropewalk.facts import prose
from ropewalk.working.commands import Command
from ropewalk.working.files import File
from ropewalk.working.layout import Count, Item, Section, fitted
from ropewalk.working.tracking import Tracker

_NUDGES = prose.word_set(
    "yes yeah yep y ok okay sure please go ahead on continue proceed do it that this them both "
    "all and now then try again retry resume carry keep going sounds looks good great lgtm "
    "thanks thank you the option first second a b c 1 2 3 fix with no next from where left off"
)
_CHECKS = ("test", "spec", "lint", "check", "build", "make", "tsc", "mypy", "ruff", "vet", "clippy")
_RECENT_CALLS = 50  # A failure that was left alone for longer is not the one being worked on.
_MOST_FAILING, _MOST_EARLIER = 3, 3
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
    for request in earlier[: -_MOST_EARLIER - 1 : -1]:
        if request.status != "open" and not _leans_back(needed[-1].text, state):
            break
        needed.append(request)
    title = "Open request" if last.status == "open" else "Latest request"
    title += ", from the parent agent" if state.agent else ", in the user's words"
    before = [Item(said.text, said.ref, -at, True) for at, said in enumerate(needed[1:])]
    found = [
        Section("request", title, [Item(last.text, last.ref, may_cut=True)], 0.2, 0.3),
        Section("request", "It follows on from these earlier requests", before, 0.1, 0.15),
    ]
    if state.proposal and last.status == "open" and _is_nudge(last.text):
        proposal = Item(state.proposal.text, state.proposal.ref, may_cut=True)
        found.append(Section("request", "Just before it, the agent said", [proposal], 0.08, 0.1))
    if state.reply:
        reply = Item(state.reply.text, state.reply.ref, may_cut=True)
        found.append(Section("request", "Since then, the agent last said", [reply], 0.07, 0.1))
    return found


def instructions(state: Tracker) -> Section:
    """The person's rules and corrections. The first and the newest are the last to be left out."""
    said = list(state.instructions.values())
    order = sorted(
        range(len(said)),
        key=lambda at: (said[at].status == "passing", min(2 * at, len(said) - 1 - at)),
    )
    labels = {"standing": "", "passing": "(said in mid-task) "}
    items = [Item(labels[said[at].status] + said[at].text, said[at].ref, at) for at in order]
    return Section("instructions", "The user's instructions (later ones win)", items, 0.25)


def todos(state: Tracker) -> Section:
    """The open todos, and the active one's files."""
    items = []
    for todo in sorted(state.todos, key=lambda todo: todo.status != "in_progress"):
        if todo.status == "in_progress":
            files = [file.path for file in state.changed if file.todo == todo.text][-5:]
            text = f"in progress: {todo.text}" + f" (changed: {', '.join(files)})" * bool(files)
            items.append(Item(text, may_cut=True))
        elif todo.status == "pending":
            items.append(Item(f"to do: {todo.text}"))
    done = len(state.todos) - len(items)
    return Section("todos", f"Todos ({done} of {len(state.todos)} done)", items, 0.15)


def plan(state: Tracker) -> Section:
    """The plan that the person approved, unless it is the request or all of it is done."""
    done = bool(state.todos) and all(todo.status == "completed" for todo in state.todos)
    asked = [request.ref for request in state.requests[-1:]]
    shown = [state.plan] if state.plan and not done and state.plan.ref not in asked else []
    items = [Item(said.text, said.ref, may_cut=True) for said in shown]
    return Section("todos", "The plan that the user approved earlier", items, 0.08, 0.2)


def failing(state: Tracker) -> Section:
    """The newest failures that still stand: of a check, or of anything in this turn."""
    items = []
    for command in reversed(state.failing):
        is_check = any(word in part for part in command.parts for word in _CHECKS)
        patience = _RECENT_CALLS * command.runs * (4 if is_check else 1)
        if (
            is_check or command.call > state.last_request
        ) and state.calls - command.call < patience:
            text = f"failed: `{command.line}`"
            text += " (files changed since)" * (state.last_change > command.call)
            text += f"\noutput: {command.error[:_ERROR_CHARS]}" * bool(command.error)
            items.append(Item(text, command.ref))
    return Section("failing", "Failed when last run", items[:_MOST_FAILING], 0.12)


def commands(state: Tracker) -> Section:
    """Those that worked. Much-used and new ones come first, and one-off repository chores last."""

    def worth(command: Command) -> float:
        chore = all(part.startswith(("git ", "gh ")) for part in command.parts)
        return command.runs / (30 + state.calls - command.call) * (0.1 if chore else 1)

    items = [Item(f"`{one.line}`") for one in sorted(state.worked, key=worth, reverse=True)]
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
