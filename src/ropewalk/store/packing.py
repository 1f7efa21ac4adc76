"""zstd as the store uses it: with a checksum, since SQLite would not notice a changed byte."""

from ropewalk.codec import zstd
from ropewalk.store.database import StoreError


def pack(data: bytes, level: int = 3) -> bytes:
    """Compress."""
    option = zstd.CompressionParameter
    return zstd.compress(data, options={option.compression_level: level, option.checksum_flag: 1})


def unpack(data: bytes | None, length: int = -1) -> bytes:
    """Decompress, or only the first `length` bytes."""
    unpacker = zstd.ZstdDecompressor()
    try:
        text = unpacker.decompress(data or b"", length)
        if not unpacker.eof and len(text) != length:
            raise zstd.ZstdError("data is cut short")
    except zstd.ZstdError as error:
        raise StoreError(f"the store is damaged ({error}); see `ropewalk doctor`") from None
    return text
