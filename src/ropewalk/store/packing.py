"""zstd as the store uses it: with a checksum, since SQLite would not notice a changed byte."""

from ropewalk.codec import zstd
from ropewalk.store.database import StoreError


def pack(data: bytes, level: int = 3) -> bytes:
    """Compress."""
    option = zstd.CompressionParameter
    return zstd.compress(data, options={option.compression_level: level, option.checksum_flag: 1})


def unpack(data: bytes | None, length: int = -1) -> bytes:
    """Decompress, or only the first `length` bytes."""
    try:
        if length < 0:
            return zstd.decompress(data or b"")
        return zstd.ZstdDecompressor().decompress(data or b"", length)
    except zstd.ZstdError as error:
        raise StoreError(f"the store is damaged ({error}); see `ropewalk doctor`") from None
