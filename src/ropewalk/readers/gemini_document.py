"""Gemini CLI's older format: one document with the same header and messages as its log."""

from collections.abc import Iterator

from ropewalk.readers._base import Record
from ropewalk.readers.gemini import Gemini


class GeminiDocument(Gemini):
    is_document = True

    @staticmethod
    def history() -> Iterator[str]:
        """The log's reader lists these."""
        return iter(())

    @staticmethod
    def claims(record: Record) -> bool:
        messages = record.get("messages")
        # Other formats give their messages a role.
        typed = isinstance(messages, list) and not any(
            "role" in m for m in messages if isinstance(m, dict)
        )
        return "sessionId" in record and typed


READER = GeminiDocument
