"""What `install` and `uninstall` tell the user."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from ropewalk.install.installer import RECEIPT, Plan
from ropewalk.redact import redact

_THROWAWAY = ("archive-v0", ".cache")  # Where uvx and `pipx run` keep an environment.


def changes(plan: Plan, in_full: bool) -> Iterator[str]:
    """A line for each file, or `in_full` for each entry too. It never quotes the user's own."""
    folders: dict[tuple[str, Path], list[Path]] = {}
    for change in plan.changes:
        verb = "create" if change.before is None else "delete" if change.after is None else "edit"
        marked = [("-", entry) for entry in change.removed] + [("+", it) for it in change.added]
        if in_full:
            yield f"{verb:<7}{_short(change.path)}"
            yield from (redact(f"  {sign} {entry}") for sign, entry in marked)
        elif marked:
            names = dict.fromkeys(f"{sign}{entry.place[0]}" for sign, entry in marked)
            yield f"{verb:<7}{_short(change.path)} ({', '.join(names)})"
        elif change.path.name != RECEIPT:
            top = (
                plan.client.folder()
                / os.path.relpath(change.path, plan.client.folder()).split(os.sep)[0]
            )
            folders.setdefault((verb, top), []).append(change.path)
    for (verb, _), paths in folders.items():
        count = f" ({len(paths)} files)" * (len(paths) > 1)
        yield f"{verb:<7}{_short(Path(os.path.commonpath(paths)))}{count}"
    yield from (f"keep   your own {kept}" for kept in plan.kept)
    if not plan.changes:
        yield "nothing to change"


def next_steps(plans: Sequence[Plan]) -> Iterator[str]:
    """What only the user can do."""
    for plan in plans:
        for hindrance in plan.client.hindrances():
            yield f"{plan.client.NAME}: {hindrance.problem}: {hindrance.fix}."
    if set(_THROWAWAY).intersection(Path(sys.prefix).parts):
        yield "This ropewalk runs from a cache. Install it for good, and run this again."
    elif not shutil.which("ropewalk"):
        yield "Put `ropewalk` on your PATH: the workflow's sub-agents run it."
    yield "Restart any session that is open. `ropewalk doctor` checks that all works."
    if any(plan.client.ASKS and not plan.options.allow for plan in plans):
        yield "Optional: `ropewalk install --allow` lets the read-only tools run without a prompt."


def _short(path: Path) -> str:
    home = Path.home()
    return str("~" / path.relative_to(home) if path.is_relative_to(home) else path)
