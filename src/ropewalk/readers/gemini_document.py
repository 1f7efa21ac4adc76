"""Gemini CLI's older format: one document with the same header and messages as its log."""

from collections.abc import Iterator

from ropewalk.readers._base import Record, objects
from ropewalk.readers.gemini import Gemini


class GeminiDocument(Gemini):
    is_document = True

    @staticmethod
    def history() -> Iterator[str]:
        """The log's reader lists these."""
        return iter(())

    @staticmethod
    def claims(record: Record) -> bool:
        messages = objects(record.get("messages"))
        if "sessionId" in record and "messages" in record:
            return not any("role" in message for message in messages)  # As other formats have.
        return any(message.get("type") == "gemini" for message in messages)


READER = GeminiDocument
