"""Choices already made, kept in the store under a hash, the least recently used going first."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from hashlib import sha256

from ropewalk import __version__, codec
from ropewalk.curate.layout import Choice
from ropewalk.store import Store, StoreError
from ropewalk.store.notes import ROW_BYTES

_TOPIC, _SIZE_TOPIC = "curate", "curate-size"
_ROOM_LEFT = 0.1  # Eviction reads every row, so it makes room for many more.


def through(
    store: Store | None, inputs: Sequence[str], choose: Callable[[], Choice]
) -> tuple[Choice, bool]:
    """What `choose` gives for these inputs, and whether it was known already."""
    if not store or not store.settings.curate_cache_mb:
        return choose(), False
    hashed = "\0".join((__version__, *inputs)).encode("utf-8", "surrogatepass")
    key = sha256(hashed).hexdigest()[:32]
    known = None
    with suppress(StoreError):  # A file can be read without the store.
        known = store.cache.get(_TOPIC, key)
    choice = Choice([(first, last) for first, last in known[0]], known[1]) if known else choose()
    with suppress(StoreError):
        store.cache.put(_TOPIC, key, choice)  # Writing a row again makes it the newest.
        if not known:
            _keep_to_cap(store, len(codec.dumps(choice)) + ROW_BYTES)
    return choice, bool(known)


def _keep_to_cap(store: Store, added: int) -> None:
    cap = store.settings.curate_cache_mb * 10**6
    size = (store.cache.get(_SIZE_TOPIC, "") or 0) + added
    if size > cap:
        size = int(cap * (1 - _ROOM_LEFT))
        store.cache.trim(_TOPIC, size)
    store.cache.put(_SIZE_TOPIC, "", size)
