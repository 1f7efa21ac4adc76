"""What an event looks like when it is unfolded."""

from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

from ropewalk import actions, codec
from ropewalk.events import Action, Event
from ropewalk.stats.labels import short_path
from ropewalk.web import markup

PROSE = ("prompt", "task", "reply", "thinking", "summary")
_PREVIEW_CHARACTERS = 20_000


class Body(NamedTuple):
    """`more` is how many characters were left out; the counts are of an edit's lines."""

    html: str
    more: int
    added: int
    removed: int


def body(event: Event, whole: bool = False) -> Body:
    """Unless `whole`, each long text is cut."""
    writer = _Writer(whole)
    if event.kind == "call":
        html = "".join(writer.call(event, actions.of(event)))
    else:
        html = (markup.markdown if event.kind in PROSE else markup.code)(writer.cut(event.text))
    return Body(html, writer.more, writer.added, writer.removed)


class _Writer:
    def __init__(self, whole: bool) -> None:
        self._whole = whole
        self.more = self.added = self.removed = 0

    def cut(self, text: str) -> str:
        shown = text if self._whole else text[:_PREVIEW_CHARACTERS]
        self.more += len(text) - len(shown)
        return shown

    def call(self, call: Event, done: Sequence[Action]) -> Iterator[str]:
        commands = [action.command for action in done if action.verb == "shell"]
        changes = [a for a in done if a.verb in ("edit", "create") and (a.text or a.old)]
        todos = [todo for action in done for todo in action.todos if todo.text]
        if commands:
            yield markup.code(self.cut("\n".join(commands)), "bash")
        for change in changes:
            yield self._change(change, call.cwd, named=len(done) > 1)
        if todos:
            items = (f'<li class="{escape(t.status)}">{escape(t.text)}</li>' for t in todos)
            yield f'<ul class="todos">{"".join(items)}</ul>'
        if len(done) == 1 and done[0].verb == "read" and done[0].text and not self._whole:
            self.more += 1  # The arguments and the output as the model saw it are a click away.
            yield markup.code(self.cut(done[0].text), path=done[0].path)
            return
        if self._whole or not (commands or changes or todos):
            yield self._arguments(call)
        if call.output is None:
            yield '<p class="aside">No result was recorded.</p>'
        elif (changes or todos) and not (commands or call.failed or self._whole):
            self.more += len(call.output)
        elif call.output.strip():
            output = call.output if self._whole else actions.printed(call.output)
            yield f'<div class="output">{markup.code(self.cut(output))}</div>'

    def _change(self, change: Action, folder: str, named: bool) -> str:
        html, added, removed = markup.diff(self.cut(change.old), self.cut(change.text), change.path)
        self.added += added
        self.removed += removed
        return f'<p class="file">{escape(short_path(change.path, folder))}</p>' * named + html

    def _arguments(self, call: Event) -> str:
        rows = (
            f"<dt>{escape(name)}</dt><dd>{escape(self.cut(text))}</dd>"
            for name, value in (call.input or {}).items()
            for text in [value if isinstance(value, str) else codec.dumps(value).decode()]
        )
        return f'<dl class="arguments">{"".join(rows)}</dl>' if call.input else ""
