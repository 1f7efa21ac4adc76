"""A helper process, which archives its share of a long backlog."""

from ropewalk.ingest import take_in
from ropewalk.ingest.backlog import Changed
from ropewalk.ingest.helpers import given

store, files = given()
take_in(store, sorted(Changed(*file) for file in files))
