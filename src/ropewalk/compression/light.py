"""The light level: results that a later one makes redundant become a note, in place."""

from ropewalk.compression.files import only_reads
from ropewalk.compression.plan import Plan
from ropewalk.compression.record import DIGEST_TOOL, Record
from ropewalk.compression.trim import left_out

_WORTH_A_NOTE = 50  # Tokens.


def light(record: Record, stop: int) -> Plan:
    """Drop duplicates and superseded reads from the messages before `stop`."""
    outputs: set[str] = set()
    whole_files: set[str] = set()
    edits = {}
    for event, _, place, actions in reversed(record.entries):
        if not place or event.tool == DIGEST_TOOL:
            continue
        part = record.history.part(place)
        stale = only_reads(event, actions) and whole_files.issuperset(
            action.path for action in actions if action.verb == "read"
        )
        if place[0] < stop and record.history.part_size(place) > _WORTH_A_NOTE:
            if part.text in outputs and not part.unseen:
                edits[place] = left_out("repeated further down, so", event.ref)
            elif stale:
                edits[place] = left_out("the file is shown again further down, so", event.ref)
        outputs.add(part.text)
        whole_files.update(
            action.path
            for action in actions
            if action.verb in ("read", "create") and action.whole and action.text and action.path
            if not action.failed
        )
    return Plan(edits=edits)
