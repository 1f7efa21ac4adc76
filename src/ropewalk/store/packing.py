"""zstd as the store uses it: with a checksum, which also holds outside SQLite's pages."""

from ropewalk.codec import zstd
from ropewalk.errors import DamageError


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
    except (zstd.ZstdError, TypeError) as error:
        raise DamageError(str(error)) from None
    return text
