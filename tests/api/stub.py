"""The stub that gives editors and type checkers the signatures of mpirna.call and mpirna.count.

After a change of options, write it again with `python -m tests.api.stub && ruff format`.
"""

import inspect
from pathlib import Path

import mpirna

STUB = Path(mpirna.__file__).with_suffix(".pyi")
HEAD = """\
# `python -m tests.api.stub` writes this file from the options.
from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal

from mpirna.api.results import Results as Results
from mpirna.api.results import open as open
from mpirna.errors import MpirnaError as MpirnaError

_Path = str | PathLike[str]
__version__: str

# They return None only after a dry run, for which Any stands here so that other callers need not check.
"""


def parameter_text(parameter):
    annotation = inspect.formatannotation(parameter.annotation)
    if annotation.startswith("Optional["):
        annotation = f"{annotation.removeprefix('Optional[')[:-1]} | None"
    annotation = annotation.replace("collections.abc.", "").replace("str | os.PathLike[str]", "_Path")
    return f"    {parameter.name}: {annotation} = {parameter.default!r},\n".replace("'", '"')


def stub_text():
    text = HEAD
    for function in (mpirna.call, mpirna.count):
        parameters = map(parameter_text, inspect.signature(function).parameters.values())
        text += f"def {function.__name__}(\n    *,\n{''.join(parameters)}) -> Results | Any: ...\n"
    return text


if __name__ == "__main__":
    STUB.write_text(stub_text())
