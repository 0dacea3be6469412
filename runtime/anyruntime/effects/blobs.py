"""The bytes behind a Blob. The trace keeps only references."""

import base64
import hashlib
from typing import Annotated

import msgspec

from anyruntime.call import Call, checked
from anyruntime.effects.registry import effect
from anyruntime.model import limits
from anyruntime.model.errors import EffectError
from anyruntime.model.values import Object
from anyruntime.store.blobs import Blobs
from anyruntime.store.journal import Journal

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


class Read(msgspec.Struct):
    """The payload of `blob.read`."""

    hash: str
    offset: _Count = 0
    length: _Count | None = None


def _as_reference(payload: Object) -> Object:
    try:
        put = msgspec.convert(payload, Put)
    except msgspec.ValidationError:
        return payload
    digest = hashlib.sha256(put.data).hexdigest()
    return {"ref": {"__blob": f"sha256:{digest}", "bytes": len(put.data), "mime": put.mime}}


@effect("blob.put", Put, housekeeping=True, mockable=False, mask=_as_reference)
def put(call: Call[Put], blobs: Blobs) -> Object:
    return blobs.put([call.payload.data], call.payload.mime)


@effect("blob.join", Join, housekeeping=True, mockable=False)
def join(call: Call[Join], blobs: Blobs) -> Object:
    hashes = call.payload.hashes
    if sum(blobs.path(hash).stat().st_size for hash in hashes) > limits.RESPONSE_BYTES:
        raise EffectError("ValueError", "a Blob is 2 GiB at most")
    return blobs.put((piece for hash in hashes for piece in blobs.pieces(hash)), call.payload.mime)


def _slice(read: Read, blobs: Blobs) -> bytes:
    most = limits.BLOB_READ_BYTES
    with blobs.path(read.hash).open("rb") as file:
        file.seek(read.offset)
        return file.read(most if read.length is None else min(read.length, most))


def _deliver(call: Call[Read], blobs: Blobs, journal: Journal) -> Object:
    wanted = checked("blob.read", call.sent, Read)
    data = _slice(wanted, blobs)
    # It may be another run's blob, which this run now needs in order to replay.
    journal.keep_blobs([wanted.hash])
    return {"data": base64.b64encode(data).decode(), "bytes": len(data)}


@effect("blob.read", Read, housekeeping=True, mockable=False, deliver=_deliver)
def read(call: Call[Read], blobs: Blobs) -> Object:
    return {"bytes": len(_slice(call.payload, blobs))}
