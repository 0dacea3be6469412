"""The reads that a command needs first. Each is a call of its own, judged and recorded."""

from functools import cached_property
from typing import Any

from anyruntime.broker.performer import Performer
from anyruntime.call import Call
from anyruntime.effects.http.outcomes import document_in
from anyruntime.model import limits
from anyruntime.model.errors import EffectError
from anyruntime.model.values import Object, key_of, loads
from anyruntime.store.blobs import Blobs
from anyruntime.store.journal import Journal
from anyruntime.store.records import Records


class ToolReads:
    """Makes each such read once, even across a resume, so that a hold keeps its bytes."""

    def __init__(self, performer: Performer, journal: Journal, blobs: Blobs) -> None:
        self._performer = performer
        self._blobs = blobs
        self._records = Records(journal.store, journal.run_no)

    @cached_property
    def _made(self) -> dict[tuple[str | None, str | None], int]:
        """By the position that it was made for and its own key, each read's seq."""
        made = self._records.made_for_other_calls()
        return {(record.meta.read_for, record.key): record.seq for record in made}

    def answer(self, serving: Call[Any], payload: Object) -> Any:
        """The JSON that the command line in `payload` gives."""
        place = (serving.position, key_of("tool.run", payload))
        command = " ".join([payload["tool"], *payload["argv"][:2]])
        if place not in self._made:
            read = Call(serving.effect, payload, f"{serving.position}/{place[1]}")
            read.meta.hosted, read.meta.read_for = True, serving.position
            self._performer.perform(read)
            self._made[place] = read.seq
        record = self._records.row(self._made[place])
        assert record is not None
        if error := record.error:
            raise EffectError(error.type, f"{command} had to be read first: {error.message}")
        output = loads(self._records.output_json(record) or "null")
        if record.is_error or output["status"] // 100 != 2:
            said = " ".join(filter(None, (str(output["status"]), record.meta.complaint)))
            raise EffectError("tool_failed", f"{command} had to be read first, and gave {said}")
        if (document := document_in(output, self._blobs, limits.RESPONSE_BYTES)) is None:
            raise EffectError("tool_failed", f"{command} had to be read first, and gave no JSON")
        return document
