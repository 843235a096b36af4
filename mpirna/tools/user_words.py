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


def words(text: str, folder: str = "") -> tuple[str, ...]:
    """Split the text into words as a shell does, and make those that name files absolute, starting from `folder`."""
    result: list[str] = []
    option = ""

    def absolute(name: str) -> str:
        return os.path.abspath(os.path.join(folder, name))

    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    # Text that was pasted from a web page has no-break spaces.
    lexer.whitespace += "\N{NO-BREAK SPACE}"
    for word in lexer:
        if _OPTION.match(word):
            option, _, value = word.partition("=")
            if _is_file(option, value, folder) and not os.path.isabs(value):
                result += [option, absolute(value)]
            else:
                result.append(word)
        elif _is_file(option, word, folder):
            result.append(absolute(word))
        else:
            result.append(word)
    return tuple(result)


def _is_file(option: str, value: str, folder: str) -> bool:
    """Tell whether an option's value names a file.

    That such a file exists is not enough, since one may be called 10, None or exon. The option must also be one that
    takes files, or the value must look like a path.
    """
    expects_file = _OPTION_FOR_FILES.fullmatch(option) and value not in ("None", "-")
    return bool(expects_file or _PATH.search(value)) and os.path.isfile(os.path.join(folder, value))
