"""The test data that a cycle has asked for and been given."""

from dataclasses import dataclass
from enum import StrEnum

from agent_bridge.records import Message

from . import bodies


class DataStatus(StrEnum):
    REQUESTED = "requested"
    READY = "ready"
    DECLINED = "declined"


@dataclass
class Data:
    """Test data that a peer has asked for or provided."""

    id: str
    need: str = ""
    values: bodies.Pairs = ()
    status: DataStatus = DataStatus.REQUESTED
    by: str = ""
    requester: str | None = None


class DataRequests:
    """Owns a cycle's test data."""

    def __init__(self) -> None:
        self.items: list[Data] = []
        self._by_id: dict[str, list[Data]] = {}
        self._by_message: dict[str | None, Data] = {}

    def add(self, message: Message) -> None:
        written = bodies.data(message)
        namesakes = self._by_id.setdefault(written.id.casefold() or message.id, [])
        candidates = self._meant(written, namesakes, message)
        if candidates:
            data = candidates[0]
        else:
            data = Data(written.id)
            namesakes.append(data)
            self.items.append(data)
        if message.type == "data_request":
            data.requester = message.sender.peer_id
            data.status = DataStatus.REQUESTED
        else:
            data.status = DataStatus.READY
        data.id = data.id or written.id
        data.need = written.need or data.need
        data.by = message.sender.role
        data.values = tuple(dict.fromkeys(data.values + written.values))
        self._by_message[message.id] = data

    def _meant(self, written: bodies.Data, namesakes: list[Data], message: Message) -> list[Data]:
        """Return the known data that a request or an answer may be about. `namesakes` have the id that it gives."""
        if message.type == "data_request":
            return [data for data in namesakes if data.requester in (message.sender.peer_id, None)]
        answered = self._by_message.get(message.reply_to)
        if answered:
            lacks_an_id = not written.id or not answered.id
            if lacks_an_id or any(data is answered for data in namesakes):
                return [answered]
        requested_by_addressee = [data for data in namesakes if data.requester in message.to]
        return requested_by_addressee or namesakes

    def add_refusal(self, message: Message) -> None:
        request = self._by_message.get(message.reply_to)
        if request:
            request.status = DataStatus.DECLINED
            request.by = message.sender.role
