"""A log with one API message on each line, as home-made agents and early Codex write it."""

from ropewalk.events import Event
from ropewalk.readers._base import Record
from ropewalk.readers.openai_chat import ROLES, Chat


class ChatLines(Chat):
    is_document = False

    @staticmethod
    def claims(record: Record) -> bool:
        return record.get("role") in ROLES and "content" in record

    def events(self, record: Record) -> list[Event]:
        self.id = self.id or self.made_up_id("")
        self.memo["place"] = self.memo.get("place", -1) + 1
        return self.paired(self.memo["place"], record)


READER = ChatLines
