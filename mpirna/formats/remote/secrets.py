"""The passwords and signatures in addresses, and text without them."""

import re
from typing import Any

_ADDRESS = re.compile(r"""(:/(?:/|(?<=http:/)|(?<=https:/)|(?<=ftp:/)|(?<=s3:/)))[^\s"'<>\\]+""")
"""A Path leaves only one of the two slashes."""
_HOST = re.compile(r"(\[[^\]]*\]|[^:@/?#]*)(:\d*)?(?=[/?#]|$)")
_SURE_HOST = re.compile(r"\[.*|.*\..*|localhost")


def safe_address(address: str) -> str:
    """Return the address without its user name, password, query and fragment."""
    scheme, separator, rest = address.partition("://")
    return scheme + separator + _host_and_path(rest)


def without_secrets(text: str) -> str:
    """Return the text with each address in its safe form."""
    return _ADDRESS.sub(lambda found: found[1] + _host_and_path(found[0].removeprefix(found[1])), text)


def values_without_secrets(value: Any) -> Any:
    """Return a JSON value with each address in it in its safe form."""
    if isinstance(value, dict):
        if "://" in str(value.get("path")):
            # This is one whole address, even if it holds a space.
            value = value | {"path": safe_address(str(value["path"]))}
        return {name: values_without_secrets(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [values_without_secrets(item) for item in value]
    return without_secrets(value) if isinstance(value, str) else value


def lines_without_secrets(lines: bytes) -> bytes:
    return without_secrets(lines.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def _host_and_path(rest: str) -> str:
    # A password may have been typed with a / or an @ in it, so all goes until a host stands first.
    follows_user = False
    while "@" in rest and not _starts_with_host(rest, follows_user):
        rest = rest.partition("@")[2]
        follows_user = True
    return re.split("[?#]", rest)[0]


def _starts_with_host(rest: str, follows_user: bool) -> bool:
    """Tell a host from a user with a password such as 2024/word, and from the middle of one such as p@ss/word."""
    found = _HOST.match(rest)
    if not found:
        return False
    is_at_in_query = re.match(r"[^@]*\?[^@]*=", rest)
    # If a password ended at this @, no path would follow the host, and the address would name no file.
    is_at_in_file_name = re.match(r"[^@?#]*/[^@/?#]*@[^/?#]*($|[?#])", rest)
    may_be_a_password = (follows_user or found[2]) and not (is_at_in_query or is_at_in_file_name)
    return not may_be_a_password or bool(_SURE_HOST.fullmatch(found[1]))
