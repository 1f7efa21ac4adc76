"""The team archive on a real PostgreSQL, from the programs in ROPEWALK_POSTGRES.

`python -m benchmarks.team 75` also searches 75 copies of the corpus: a million passages.
"""

import json
import os
import statistics
import sys

from postgres import Postgres

from benchmarks.harness import ROPEWALK, SHARED, ms, percentile, process_ms, row, scratch
from benchmarks.histories import claude_history
from ropewalk import Archive

QUERIES = json.loads((SHARED / "findability" / "queries.json").read_bytes())
# Opts in every project, as one `sync --project` after another would, in a single process.
_SYNC_ALL = """
from ropewalk import Archive
archive = Archive()
for project in {session.project_id for session in archive.sessions()}:
    archive.sync(project)
"""


def measure(server: Postgres, copies: int) -> None:
    database = server.new_database()
    with scratch() as home:
        os.environ["ROPEWALK_TEAM_URL"] = server.url(database)
        size = claude_history(home, copies)
        indexing = process_ms([ROPEWALK, "index"])
        syncing = process_ms([sys.executable, "-c", _SYNC_ALL])
        figure = f"{syncing / 1000:.1f} s, {syncing / indexing:.1f} times"
        row(f"first sync of {size / 1e6:.0f} MB, against the first index", figure, "3 times")
        row("  a sync with nothing new", f"{process_ms([ROPEWALK, 'sync']):.0f} ms")
        server.sql(database, "VACUUM ANALYZE")
        ((passages, stored),) = server.sql(
            database, f"SELECT count(*), pg_database_size('{database}') FROM ropewalk.passages"
        )
        row("  passages; database size", f"{passages:,}; {stored / size:.0%} of the source")
        # As a member, so that row security is in the way.
        server.sql(database, f"CREATE ROLE {database} LOGIN PASSWORD 'member'")
        grants = f"INSERT INTO ropewalk.grants SELECT project, '{database}' FROM ropewalk.projects"
        server.sql(database, grants)
        os.environ["ROPEWALK_TEAM_URL"] = server.url(database, database, "member")
        archive = Archive()
        if copies == 1:
            figure = f"{_hit_at_5(archive, team=True):.3f} / {_hit_at_5(archive, team=False):.3f}"
            row("  hit@5, team / local", figure, "within 0.02")
        times = [ms(lambda q=q: archive.search(q["query"], team=True)) for q in QUERIES]
        figure = f"{statistics.median(times):.0f} / {percentile(times, 0.95):.0f} ms"
        row("  search, median / p95", figure, "30 / 150 ms at a million")


def _hit_at_5(archive: Archive, team: bool) -> float:
    return statistics.mean(
        any(hit.session in q["sessions"] for hit in archive.search(q["query"], 5, team=team))
        for q in QUERIES
    )


def main() -> None:
    server = Postgres(os.environ["ROPEWALK_POSTGRES"], durable=True)
    try:
        for copies in (1, *map(int, sys.argv[1:])):
            measure(server, copies)
    finally:
        server.remove()


if __name__ == "__main__":
    main()
