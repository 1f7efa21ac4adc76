"""A framework's one hook sees many conversations, and each needs its own compressor."""

from collections.abc import Callable
from functools import lru_cache
from hashlib import sha256
from typing import Any

from ropewalk.compression import Compressor

_MOST = 128


def compressors(window: int, **options: Any) -> Callable[..., Compressor]:
    """Gives the compressor of the conversation that its arguments name."""
    Compressor(window, **options)  # Bad options fail now, not in the middle of a run.
    named = lru_cache(_MOST)(lambda thread: Compressor(window, thread=thread, **options))
    return lambda *names: named(sha256(ascii(names).encode()).hexdigest()[:16])
