"""Archive, search and compress coding-agent sessions, and brief the agent on its work."""

__version__ = "0.1.0"

# Names are imported on first use, so that a hook or a search pays only for what it needs.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ropewalk.archive import Archive as Archive
    from ropewalk.compression import BudgetError as BudgetError
    from ropewalk.compression import Compressor as Compressor
    from ropewalk.compression import compress as compress
    from ropewalk.errors import InputError as InputError
    from ropewalk.errors import RopewalkError as RopewalkError
    from ropewalk.events import Action as Action
    from ropewalk.events import Event as Event
    from ropewalk.events import Session as Session

_HOMES = {
    "Action": "events",
    "Archive": "archive",
    "BudgetError": "compression",
    "Compressor": "compression",
    "Event": "events",
    "InputError": "errors",
    "RopewalkError": "errors",
    "Session": "events",
    "compress": "compression",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'ropewalk' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"ropewalk.{_HOMES[name]}"), name)
