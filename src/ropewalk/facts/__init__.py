"""What was learned in sessions. A name's module is imported when the name is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ropewalk.facts.authorship import Author as Author
    from ropewalk.facts.authorship import why as why
    from ropewalk.facts.editing import correct as correct
    from ropewalk.facts.editing import propose as propose
    from ropewalk.facts.editing import reject as reject
    from ropewalk.facts.editing import remember as remember
    from ropewalk.facts.editing import supersede as supersede
    from ropewalk.facts.extraction import extract as extract
    from ropewalk.facts.finding import matching as matching
    from ropewalk.facts.knowledge import catch_up as catch_up
    from ropewalk.facts.knowledge import facts as facts
    from ropewalk.facts.model import IMPORTANCES as IMPORTANCES
    from ropewalk.facts.model import KINDS as KINDS
    from ropewalk.facts.model import RECORD_KINDS as RECORD_KINDS
    from ropewalk.facts.model import Fact as Fact
    from ropewalk.facts.pinning import Pin as Pin
    from ropewalk.facts.pinning import is_ref as is_ref
    from ropewalk.facts.pinning import pin as pin
    from ropewalk.facts.pinning import pins as pins
    from ropewalk.facts.pinning import unpin as unpin
    from ropewalk.facts.problems import Problem as Problem
    from ropewalk.facts.recording import Record as Record
    from ropewalk.facts.recording import record as record
    from ropewalk.facts.remedies import Fix as Fix
    from ropewalk.facts.remedies import fixes as fixes
    from ropewalk.facts.rules import instructions as instructions
    from ropewalk.facts.rules import names_no_task as names_no_task
    from ropewalk.facts.signatures import error_line as error_line
    from ropewalk.facts.signatures import error_signature as error_signature
    from ropewalk.facts.signatures import normal_command as normal_command

_NAMES = {
    "authorship": "Author why",
    "editing": "correct propose reject remember supersede",
    "extraction": "extract",
    "finding": "matching",
    "knowledge": "catch_up facts",
    "model": "Fact IMPORTANCES KINDS RECORD_KINDS",
    "pinning": "Pin is_ref pin pins unpin",
    "problems": "Problem",
    "recording": "Record record",
    "remedies": "Fix fixes",
    "rules": "instructions names_no_task",
    "signatures": "error_line error_signature normal_command",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _NAMES.items():
            if name in names.split():
                globals()[name] = found = getattr(import_module(f"{__name__}.{module}"), name)
                return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
