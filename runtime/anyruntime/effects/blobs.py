"""The bytes behind a Blob. The trace keeps only references."""

import base64
import hashlib
from typing import Annotated

import msgspec

from anyruntime.broker.call import Call, checked
from anyruntime.broker.context import Context
from anyruntime.broker.registry import effect
from anyruntime.model import limits
from anyruntime.model.values import Object

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]


class Put(msgspec.Struct):
    data: bytes
    mime: str = "application/octet-stream"


class Read(msgspec.Struct):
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
def put(context: Context, call: Call[Put]) -> Object:
    return context.store.blobs.put([call.payload.data], call.payload.mime)


def _slice(context: Context, read: Read) -> bytes:
    most = limits.BLOB_READ_BYTES
    with context.store.blobs.path(read.hash).open("rb") as file:
        file.seek(read.offset)
        return file.read(most if read.length is None else min(read.length, most))


def _deliver(context: Context, payload: Object) -> Object:
    wanted = checked("blob.read", payload, Read)
    data = _slice(context, wanted)
    # It may be another run's blob, which this run now needs in order to replay.
    context.journal.keep_blobs([wanted.hash])
    return {"data": base64.b64encode(data).decode(), "bytes": len(data)}


@effect("blob.read", Read, housekeeping=True, mockable=False, deliver=_deliver)
def read(context: Context, call: Call[Read]) -> Object:
    return {"bytes": len(_slice(context, call.payload))}
