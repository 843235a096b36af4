"""The words that a user passes on to a tool. They stay as typed, but tools run in scratch and must find files."""

import os
import re
import shlex

_PATH = re.compile(r"/|\.[A-Za-z]\w*$")
_OPTION = re.compile(r"--?[A-Za-z]")
_OPTION_FOR_FILES = re.compile(
    r"--?\S*(files?|path|whitelist|FileChrStartEnd)"
    r"|--?(alleles|comp|comparison|dbsnp|known-sites|mask|ped|pedigree|population|population-callset)(:\S+)?",
    re.IGNORECASE,
)


def words(text: str) -> tuple[str, ...]:
    """Those that stand for files become absolute."""
    found, option = list[str](), ""
    for word in shlex.split(text):
        if _OPTION.match(word):
            option, _, value = word.partition("=")
            is_relative_file = _is_file(option, value) and not os.path.isabs(value)
            found += [option, os.path.abspath(value)] if is_relative_file else [word]
        else:
            found.append(os.path.abspath(word) if _is_file(option, word) else word)
    return tuple(found)


def _is_file(option: str, value: str) -> bool:
    """That a file has this name is not enough, since one may be called 10, None or exon."""
    is_expected = _OPTION_FOR_FILES.fullmatch(option) and value not in ("None", "-")
    return bool(is_expected or _PATH.search(value)) and os.path.isfile(value)
