"""An any server keeps an agent's keys in a dataset, which no program may name."""

import json
import re

import httpx

from anyruntime.model.errors import EffectError

_DATASET = re.compile(r"(.*_)?agent_secrets", re.DOTALL)
# The word, or an escape for one of its characters. It spares most bodies from being parsed.
_MAY_NAME_IT = re.compile(rb"agent_secrets|\\u00[5-7]")


def refuse_agent_secrets(url: httpx.URL, body: bytes | None) -> None:
    """At every host: the same server may answer to another name."""
    pairs = url.params.multi_items() if url.query else []
    if body and _MAY_NAME_IT.search(body):
        pairs += _members(body.decode("utf-8-sig", errors="replace").lstrip())
    for key, value in pairs:
        if key.casefold() == "dataset" and isinstance(value, str) and _DATASET.fullmatch(value):
            raise EffectError("forbidden", "a program may not use the dataset agent_secrets")


def _members(text: str) -> list[tuple[str, str]]:
    """As a forgiving server reads it: with any key twice, and whatever follows the object."""
    if not text.startswith("{"):
        return []
    decoder = json.JSONDecoder(object_pairs_hook=list, parse_int=len, strict=False)
    try:
        return list(decoder.raw_decode(text)[0])
    except ValueError:
        return []
    except RecursionError:
        message = "the body nests too deeply to show that it does not name agent_secrets"
        raise EffectError("forbidden", message) from None
