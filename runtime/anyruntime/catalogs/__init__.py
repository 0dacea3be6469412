"""Service catalogs: the facts about a call to a known service, whichever door it comes through."""

from anyruntime.catalogs.leaf import Invocation
from anyruntime.catalogs.registry import Catalogs

__all__ = ["Catalogs", "Invocation"]
