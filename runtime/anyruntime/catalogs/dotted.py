"""A place in a JSON document, as a catalog writes it: `error.details.0.reason`."""

import re
from typing import Any

PATH = re.compile(r"[^.\[\]]+(\.[^.\[\]]+)*")
MISSING: Any = object()


def at(document: Any, path: str) -> Any:
    for name in filter(None, path.split(".")):
        if isinstance(document, list) and name.isdecimal() and int(name) < len(document):
            document = document[int(name)]
        elif isinstance(document, dict) and name in document:
            document = document[name]
        else:
            return MISSING
    return document
