"""The bytes behind a Blob. The trace keeps only references."""

import base64
import hashlib
from typing import Annotated

import msgspec

from anyruntime.call import Call, Context, Upkeep, checked
from anyruntime.effects import declared
from anyruntime.model import limits
from anyruntime.model.errors import EffectError
from anyruntime.model.values import Object, dumps
from anyruntime.store.blobs import BlobStore

JOINED_PARTS = 256

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]


class Put(msgspec.Struct):
    """The payload of `blob.put`."""

    data: bytes
    mime: str = "application/octet-stream"


class Join(msgspec.Struct):
    """The payload of `blob.join`."""

    hashes: Annotated[list[str], msgspec.Meta(max_length=JOINED_PARTS)]
    mime: str = "application/octet-stream"


class Slice(msgspec.Struct):
    """The payload of `blob.read`."""

    hash: str
    offset: _Count = 0
    length: _Count | None = None


@declared
class BlobPut(Upkeep[Put]):
    name = "blob.put"
    payload = Put
    mockable = False

    def masked(self, payload: Object) -> Object:
        try:
            put = msgspec.convert(payload, Put)
        except msgspec.ValidationError:
            return payload
        digest = hashlib.sha256(put.data).hexdigest()
        return {"ref": {"__blob": f"sha256:{digest}", "bytes": len(put.data), "mime": put.mime}}

    def run(self, call: Call[Put], context: Context) -> Object:
        return context.blobs.put([call.payload.data], call.payload.mime)


@declared
class BlobJoin(Upkeep[Join]):
    name = "blob.join"
    payload = Join
    mockable = False

    def run(self, call: Call[Join], context: Context) -> Object:
        hashes, blobs = call.payload.hashes, context.blobs
        if sum(blobs.path(hash).stat().st_size for hash in hashes) > limits.RESPONSE_BYTES:
            raise EffectError("ValueError", "a Blob is 2 GiB at most")
        pieces = (piece for hash in hashes for piece in blobs.pieces(hash))
        return blobs.put(pieces, call.payload.mime)


@declared
class BlobRead(Upkeep[Slice]):
    name = "blob.read"
    payload = Slice
    mockable = False

    def run(self, call: Call[Slice], context: Context) -> Object:
        return {"bytes": len(_slice(call.payload, context.blobs))}

    def delivered(self, call: Call[Slice], context: Context) -> str:
        wanted = checked(self.name, call.sent, Slice)
        data = _slice(wanted, context.blobs)
        # It may be another run's blob, which this run now needs in order to replay.
        context.journal.keep_blobs([wanted.hash])
        return dumps({"data": base64.b64encode(data).decode(), "bytes": len(data)})


def _slice(wanted: Slice, blobs: BlobStore) -> bytes:
    most = limits.BLOB_READ_BYTES
    with blobs.path(wanted.hash).open("rb") as file:
        file.seek(wanted.offset)
        return file.read(most if wanted.length is None else min(wanted.length, most))
