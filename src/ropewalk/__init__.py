"""Archive, search and compress coding-agent sessions, and brief the agent on its work."""

from typing import TYPE_CHECKING

from ropewalk import lazy

__version__ = "0.1.0"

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
else:
    __getattr__ = lazy.names(
        __name__,
        archive="Archive",
        compression="BudgetError Compressor compress",
        errors="InputError RopewalkError",
        events="Action Event Session",
    )
