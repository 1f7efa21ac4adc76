"""A helper process, which archives its share of a long backlog, or with none repairs the store."""

from ropewalk.ingest import take_in
from ropewalk.ingest.backlog import Changed
from ropewalk.ingest.helpers import given
from ropewalk.ingest.upkeep import repair_now

store, share = given()
if share:
    take_in(store, [Changed(*file) for family in share for part in family for file in part])
else:
    repair_now(store)
