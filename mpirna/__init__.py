"""RNA-seq reads to variant calls and counts under MPI.

`call` and `count` run the commands of those names, and `open` reads a run's folder. All three raise `MpirnaError`.
"""

import importlib

__version__ = "0.2.0"
_MODULES = {
    "call": "mpirna.api.commands",
    "count": "mpirna.api.commands",
    "open": "mpirna.api.results",
    "Results": "mpirna.api.results",
    "MpirnaError": "mpirna.errors",
}


def __getattr__(name: str) -> object:
    """Import a name when it is first used, since every rank imports this package and needs none of them."""
    if name not in _MODULES:
        raise AttributeError(f"module 'mpirna' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return [*_MODULES, "__version__"]
