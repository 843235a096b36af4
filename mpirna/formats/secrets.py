"""The passwords and signatures in addresses, and text without them."""

import re
from typing import Any

_ADDRESS = re.compile(r"""(:/(?:/|(?<=http:/)|(?<=https:/)|(?<=ftp:/)|(?<=s3:/)))[^\s"'<>\\]+""")
"""A Path leaves only one of the two slashes."""
_HOST = re.compile(r"(\[[^\]]*\]|[^:@/?#]*)(:\d*)?(?=[/?#]|$)")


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
    while not _HOST.match(rest) and "@" in rest:
        rest = rest.partition("@")[2]
    return re.split("[?#]", rest)[0]
