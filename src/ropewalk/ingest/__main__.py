"""A helper process, which archives its share of a long backlog."""

from ropewalk.ingest import take_in
from ropewalk.ingest.backlog import Changed
from ropewalk.ingest.helpers import given

store, share = given()
take_in(store, [Changed(*file) for family in share for part in family for file in part])
