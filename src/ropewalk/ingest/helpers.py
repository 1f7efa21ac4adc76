"""Further processes for a long backlog. Being ordinary writers, they can fail at no loss."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from ropewalk import codec
from ropewalk.ingest.backlog import Changed

_MOST_PROCESSES = 4  # Beyond this they only queue for the lock.


@contextmanager
def sharing(home: str, backlog: list[Changed]) -> Iterator[list[Changed]]:
    """Hand out parts of the backlog. Yields the part that is left, then waits for the others."""
    count = min(os.cpu_count() or 1, _MOST_PROCESSES, len(backlog))
    shares: list[list[Changed]] = [[] for _ in range(count)]
    loads = [0] * count
    for file in sorted(backlog, key=lambda file: -file.size):
        lightest = loads.index(min(loads))
        shares[lightest].append(file)
        loads[lightest] += file.size
    with ExitStack() as running:
        helpers = []
        for share in shares[1:]:
            with suppress(OSError):
                helper = subprocess.Popen(
                    [sys.executable, "-P", "-m", __package__, home],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                )
                helpers.append(running.enter_context(helper))
                assert helper.stdin
                with helper.stdin:
                    helper.stdin.write(codec.dumps(sorted(share)))
        try:
            yield sorted(shares[0])
        except BaseException:
            for helper in helpers:
                helper.kill()
            raise
