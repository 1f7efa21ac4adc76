"""Where an agent's work stands, and telling it so. A name's module is imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ropewalk.working.briefing import brief as brief
    from ropewalk.working.briefing import primer as primer
    from ropewalk.working.commands import Command as Command
    from ropewalk.working.files import File as File
    from ropewalk.working.sections import state_text as state_text
    from ropewalk.working.tracking import Said as Said
    from ropewalk.working.tracking import Tracker as Tracker
    from ropewalk.working.tracking import tracker as tracker

_NAMES = {
    "briefing": "brief primer",
    "sections": "state_text",
    "commands": "Command",
    "files": "File",
    "tracking": "Said Tracker tracker",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _NAMES.items():
            if name in names.split():
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
