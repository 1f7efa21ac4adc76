"""A tracker's state as the sections of a brief. Each lists its best items first."""

from collections.abc import Collection, Iterable, Mapping
from itertools import takewhile

from ropewalk import actions
from ropewalk.events import Event
from ropewalk.facts import prose, rules
from ropewalk.facts.cues import cues_of
from ropewalk.working.commands import Command
from ropewalk.working.files import File
from ropewalk.working.layout import Count, Item, Section, fitted
from ropewalk.working.tracking import Said, Tracker

_FINISHED = prose.word_set("done finished complete completed added implemented fixed ready")
_MAKING = ("add", "build", "create", "implement", "fix")
# A task that has one of these may also say how all such work is to be done.
_MANNER = prose.word_set("and but only all every each any when whenever before after without using")
_CHORES = prose.word_set("commit push merge try")
_ASKING = prose.word_set("why what what's how where which who is are does did")
_CHECKS = ("test", "spec", "lint", "check", "build", "make", "tsc", "mypy", "ruff", "vet", "clippy")
_RECENT_CALLS = 50  # A failure that was left alone for longer is not the one being worked on.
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
    at = max((at for at, said in enumerate(state.requests) if not said.leans), default=0)
    task, *added = state.requests[at:]
    last = state.requests[-1]
    unfinished = takewhile(lambda said: said.status == "open", state.requests[:at][::-1])
    title = "Open request" if _is_open(task, last, state.proposal) else "Latest request"
    title += ", from the parent agent" if state.agent else ", in the user's words"
    before = [Item(said.text, said.ref, -n, True) for n, said in enumerate(unfinished)]
    after = [Item(said.text, said.ref, n, True) for n, said in enumerate(added)]
    found = [
        Section("request", title, [Item(task.text, task.ref, may_cut=True)], 0.2, 0.3),
        Section("request", "It follows on from these earlier requests", before[:3], 0.1, 0.15),
        Section("request", "Then the user added", after[::-1], 0.1, 0.15),
    ]
    if state.proposal and last.status == "open" and rules.is_nudge(last.text):
        proposal = Item(state.proposal.text, state.proposal.ref, may_cut=True)
        found.append(Section("request", "Just before that, the agent said", [proposal], 0.08, 0.1))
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


def remarks(state: Tracker, quoted: Collection[str]) -> Section:
    """What else the person said, newest first, for no rule knows every way to word a wish.

    Left out are the events with the `quoted` refs, questions, guesses, faults and bare tasks.
    """
    items = []
    for at, said in enumerate(state.prompts.values()):
        blocks = prose.blocks(rules.own_words(said.text)) if said.ref not in quoted else ()
        found = (sentence for _, line in blocks for sentence in prose.sentences(line))
        if kept := [one for one in found if one not in state.instructions and _may_bind(one)]:
            items.append(Item(" ".join(kept), said.ref, at))
    title = "From finished turns: not to be done again, but preferences hold (later ones win)"
    return Section("instructions", title, items[::-1], 0.06, 0.12)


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


def _is_open(task: Said, last: Said, before_last: Said | None) -> bool:
    """A rule or a word of thanks does not reopen what the agent had reported as done."""
    if last.status != "open" or last is task or not before_last:
        return last.status == "open"
    asks = before_last.text.endswith("?") or last.text.lower().startswith(("no", "cont"))
    return asks or _FINISHED.isdisjoint(prose.words(before_last.text)[:6])


def _may_bind(sentence: str) -> bool:
    said, cues = prose.words(sentence), cues_of(sentence)
    if not said or rules.is_nudge(sentence) or ("question" in cues and said[0] in _ASKING):
        return False
    if "hedge" in cues:
        return False
    if "fault" in cues and cues.isdisjoint(("should", "duty", "condition", "negation")):
        return False
    chore = not _CHORES.isdisjoint(said[: 1 + (said[0] == "please")]) and "messages" not in said
    return not (chore or rules.task_verb(sentence) in _MAKING) or not _MANNER.isdisjoint(said[1:])
