"""A helper process: archives the files listed on stdin into the store named in its argument."""

import gc
import sys

from ropewalk import codec
from ropewalk.ingest import take_in
from ropewalk.ingest.backlog import Changed
from ropewalk.store import Store

gc.disable()
share = [Changed(*file) for file in codec.loads(sys.stdin.buffer.read())]
codec.speed_up()
take_in(Store(sys.argv[1]), share)
