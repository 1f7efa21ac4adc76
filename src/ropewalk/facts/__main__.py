"""A helper process, which extracts the facts of its share of a long backlog."""

from ropewalk.facts.caches import Allowance, of_session
from ropewalk.ingest.helpers import given

store, sessions = given()
for session in sessions:
    of_session(store, store.session(session), Allowance())
