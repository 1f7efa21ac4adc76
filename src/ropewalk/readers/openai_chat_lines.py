"""A log with one API message on each line, as home-made agents write it."""

from ropewalk.events import Event
from ropewalk.readers._base import Record
from ropewalk.readers.openai_chat import Chat, is_message


class ChatLines(Chat):
    is_document = False

    @staticmethod
    def claims(record: Record) -> bool:
        return is_message(record)

    def events(self, record: Record) -> list[Event]:
        self.id = self.id or self.made_up_id("")
        return self.paired(self.next_place(), record)


READER = ChatLines
