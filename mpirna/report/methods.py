"""A paragraph for a paper's methods. Each stage that ran gives its own sentences."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from mpirna import __version__
from mpirna.report.citations import with_each_paper_once


def methods_of(options: Mapping[str, Any], sentences: Iterable[str], version: str = __version__) -> str:
    """Return the paragraph. `options` are as run.json has them. A sentence that several stages give is said once."""
    extra_fasta = options.get("extra_fasta") or []
    genome = file_names(options["genome"], *extra_fasta)
    annotation = f" and the annotation {file_names(options['gtf'])}" if options["gtf"] else ""
    opening = f"RNA-seq data were processed with mpirna {version}, using the genome {genome}{annotation}."
    extras = [
        f"--{name.replace('_', '-')} {shlex.join(words)}"
        for name, words in options.items()
        if name.endswith("_args") and words
    ]
    closing = f"The following arguments were passed on to the tools: {'; '.join(extras)}." if extras else ""
    distinct = dict.fromkeys([opening, *sentences, closing])
    return with_each_paper_once(" ".join(sentence for sentence in distinct if sentence))


def file_names(*paths: object) -> str:
    """Return the files' names without their folders, as a list in words."""
    return listed([PurePath(str(path)).name for path in paths])


def listed(items: Sequence[str], word: str = "and") -> str:
    """Return the items as in "a, b and c"."""
    all_but_last = ", ".join(items[:-1])
    return f" {word} ".join(part for part in (all_but_last, items[-1]) if part)


def strandedness_in_words(kinds: Iterable[str]) -> str:
    """Return the distinct kinds of strandedness as in "unstranded or reverse-stranded"."""
    return listed([kind if kind == "unstranded" else f"{kind}-stranded" for kind in sorted(set(kinds))], "or")
