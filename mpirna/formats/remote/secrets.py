"""The passwords and signatures in addresses, and text without them."""

import re
from typing import Any

_ADDRESS = re.compile(r"""(:/(?:/|(?<=http:/)|(?<=https:/)|(?<=ftp:/)|(?<=s3:/)))[^\s"'<>\\]+""")
"""An address from the colon after its scheme. One slash may do, since a Path leaves only one of the two."""
_HOST = re.compile(r"(\[[^\]]*\]|[^:@/?#]*)(:\d*)?(?=[/?#]|$)")
"""A host and an optional port."""
_SURE_HOST = re.compile(r"\[.*|.*\..*|localhost")
"""What is taken for a host in any case: an IPv6 address, a name with a dot, or localhost."""


def safe_address(address: str) -> str:
    """Return the address without its user name, password, query and fragment."""
    scheme, separator, rest = address.partition("://")
    return scheme + separator + _host_and_path(rest)


def without_secrets(text: str) -> str:
    """Return the text with each address in its safe form."""

    def safe_form(found: re.Match[str]) -> str:
        separator = found[1]
        rest = found[0].removeprefix(separator)
        return separator + _host_and_path(rest)

    return _ADDRESS.sub(safe_form, text)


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
    """Return the lines with each address in its safe form. They need not be valid UTF-8."""
    return without_secrets(lines.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def _host_and_path(rest: str) -> str:
    """Return only the host, port and path of `rest`, which is an address without its scheme."""
    # A password may have been typed with a / or an @ in it, so text is dropped until a host stands first.
    follows_user = False
    while "@" in rest and not _starts_with_host(rest, follows_user):
        rest = rest.partition("@")[2]
        follows_user = True
    return re.split("[?#]", rest)[0]


def _starts_with_host(rest: str, follows_user: bool) -> bool:
    """Tell whether `rest` starts with a host.

    A user with a password such as 2024/word looks like a host, and so does the middle of a password such as p@ss/word.
    """
    found = _HOST.match(rest)
    if not found:
        return False
    is_at_in_query = re.match(r"[^@]*\?[^@]*=", rest)
    # If a password ended at this @, no path would follow the host, and the address would name no file.
    is_at_in_file_name = re.match(r"[^@?#]*/[^@/?#]*@[^/?#]*($|[?#])", rest)
    may_be_a_password = (follows_user or found[2]) and not (is_at_in_query or is_at_in_file_name)
    return not may_be_a_password or bool(_SURE_HOST.fullmatch(found[1]))
