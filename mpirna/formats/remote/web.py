"""A file at an https or http address, read as a stream that goes on where a connection broke."""

import errno
import io
import os
import ssl
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cache
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse, IncompleteRead, InvalidURL
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple, Self, TypeVar, cast
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urljoin, urlsplit, urlunsplit
from urllib.request import HTTPBasicAuthHandler, HTTPPasswordMgrWithPriorAuth, Request, build_opener

from mpirna import __version__
from mpirna.errors import MpirnaError
from mpirna.formats.remote.secrets import safe_address, without_secrets

T = TypeVar("T")

PAUSES_BEFORE_RETRIES = (0.1, 1, 5, 15)
MAX_SKIPPED_BYTES = 64 << 20
"""At most this much is read and dropped to reach an offset in a file whose server sends only whole files."""
_TIMEOUT_SECONDS = 60
_START_BYTES = 1 << 16
"""This much of a file's start is fetched for its status."""
_UNESCAPED_CHARACTERS = "%/:=&?~#+!$,;'@()*[]"


class Status(NamedTuple):
    """What `WebPath.stat` returns, with the field names of `os.stat_result`."""

    st_size: int
    st_mtime: float
    """The file's date. If the server gives none, it is a fraction of a second made from the ETag or the first bytes."""
    start_checksum: int = 0
    """The CRC-32 of the file's start. It tells apart files whose addresses differ only in their queries."""
    st_ino: int = -1
    """An inode number that no file has, since a local file's `samefile` asks for one."""


@dataclass(frozen=True, order=True, repr=False)
class WebPath:
    """A web address with those methods of Path that an input needs. As text, it lacks its password and query."""

    secret_address: str
    """The address as it was typed. Only a request and a job's script may have it."""

    def __str__(self) -> str:
        return safe_address(self.secret_address)

    def __repr__(self) -> str:
        return f"WebPath({str(self)!r})"

    def __truediv__(self, name: str) -> "WebPath | Path":
        if os.path.isabs(name):
            return Path(name)
        return WebPath(urljoin(self.secret_address, quote(name, _UNESCAPED_CHARACTERS)))

    @property
    def parent(self) -> "WebPath":
        return WebPath(urljoin(self.secret_address, "."))

    @property
    def name(self) -> str:
        host_and_path = str(self).partition("://")[2]
        path = host_and_path.partition("/")[2]
        return PurePosixPath(unquote(path)).name

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    def resolve(self) -> Self:
        return self

    absolute = resolve

    def samefile(self, other: object) -> bool:
        return self == other

    def stat(self) -> Status:
        return _status_of(self)

    def exists(self) -> bool:
        with suppress(FileNotFoundError, PermissionError):
            return bool(self.stat())
        return False

    is_file = exists

    def is_fifo(self) -> bool:
        return False

    def open(self, mode: str = "r", encoding: str | None = None) -> IO[Any]:
        stream = io.BufferedReader(_Download(self))
        return stream if mode == "rb" else io.TextIOWrapper(stream, encoding)


class _Download(io.RawIOBase):
    """A seekable stream of a file on the web. It connects when it is read, and again after a seek or a failure."""

    _response: HTTPResponse | None = None

    def __init__(self, address: WebPath) -> None:
        self._address = address
        self._status = _status_of(address)
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._status.st_size}
        position = offset + origins[whence]
        if position != self._position:
            self._hang_up()
            self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._status.st_size or not len(buffer):
            return 0
        count = _with_retries(self._address, lambda: self._receive(buffer))
        self._position += count
        return count

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _receive(self, buffer: Any) -> int:
        """Read some bytes into `buffer`, and return how many. After a failure, the next call connects again."""
        try:
            response = self._response or self._connect()
            count = response.readinto(buffer)
            if not count:
                raise IncompleteRead(b"")
        except Exception:
            self._hang_up()
            raise
        return count

    def _connect(self) -> HTTPResponse:
        """Request the file from the current position on, and check that it has not changed."""
        response = _get(self._address, f"{self._position}-")
        self._response = response
        if _size_in(response) != self._status.st_size or _date_in(response) not in (None, self._status.st_mtime):
            raise MpirnaError(f"{self._address}: it has changed during the run. Run again.")
        if response.status != HTTPStatus.PARTIAL_CONTENT:
            if self._position > MAX_SKIPPED_BYTES:
                raise MpirnaError(f"{self._address}: its server cannot send a part of it. Download it first.")
            response.read(self._position)
        return response

    def _hang_up(self) -> None:
        if self._response:
            self._response.close()
        self._response = None


@cache
def _status_of(address: WebPath) -> Status:
    """Ask the server for a file's size, date and first bytes. Each process asks only once."""

    def ask() -> Status:
        # This is a GET, since a signed address is not valid for HEAD.
        try:
            response = _get(address, f"0-{_START_BYTES - 1}")
        except HTTPError as error:
            if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return Status(0, 0)
            raise
        with response:
            size = _size_in(response)
            if size is None:
                raise MpirnaError(f"{address}: its server does not say how long it is. Download it first.")
            start = response.read(_START_BYTES)
            if len(start) < min(size, _START_BYTES):
                raise IncompleteRead(start)
            tag = response.headers.get("ETag", "").encode() or start
            date = _date_in(response)
            if date is None:
                date = zlib.crc32(tag) / 2**32
            return Status(size, date, zlib.crc32(start))

    return _with_retries(address, ask)


def _get(address: WebPath, span: str) -> HTTPResponse:
    """Request a range of the file's bytes, such as "0-99" or "100-"."""
    parts = urlsplit(address.secret_address)
    server = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    target = server + urlunsplit(parts._replace(scheme="", netloc=""))
    headers = {"Range": f"bytes={span}", "User-Agent": f"mpirna/{__version__}"}
    request = Request(quote(target, _UNESCAPED_CHARACTERS), headers=headers)

    # The password goes to this server alone, even if it sends the request on to another.
    passwords = HTTPPasswordMgrWithPriorAuth()
    if parts.username:
        user = unquote(parts.username)
        passwords.add_password(None, server, user, unquote(parts.password or ""), is_authenticated=True)
    opener = build_opener(HTTPBasicAuthHandler(passwords)) if parts.username else build_opener()
    return cast(HTTPResponse, opener.open(request, timeout=_TIMEOUT_SECONDS))


def _size_in(response: HTTPResponse) -> int | None:
    """Return the size of the whole file, or None if the response does not give it."""
    header = "Content-Range" if response.status == HTTPStatus.PARTIAL_CONTENT else "Content-Length"
    size = response.headers.get(header, "").rpartition("/")[2]
    return int(size) if size.isdecimal() else None


def _date_in(response: HTTPResponse) -> float | None:
    """Return the time of the file's last change, or None if the response does not give it."""
    with suppress(ValueError):
        return parsedate_to_datetime(response.headers.get("Last-Modified", "")).timestamp()
    return None


def _with_retries(address: WebPath, request: Callable[[], T]) -> T:
    """Return the result of `request`. After a failure that may be temporary, pause and try again."""
    pauses = iter(PAUSES_BEFORE_RETRIES)
    while True:
        try:
            return request()
        except (OSError, HTTPException, ValueError) as error:
            pause = next(pauses, None) if _may_be_temporary(error) else None
            if pause is None:
                # The cause's own words may hold the address, and --debug would print them.
                raise _explained(address, error) from None
        time.sleep(pause)


def _may_be_temporary(error: Exception) -> bool:
    """Tell whether the same request may succeed later."""
    if isinstance(error, HTTPError):
        return error.code >= HTTPStatus.INTERNAL_SERVER_ERROR or error.code == HTTPStatus.TOO_MANY_REQUESTS
    cause = getattr(error, "reason", error)
    return not isinstance(cause, ssl.SSLCertVerificationError | InvalidURL | ValueError)


def _explained(address: WebPath, error: Exception) -> Exception:
    """Return the error to raise for a failed request. Its message holds no secrets."""
    code = getattr(error, "code", None)
    cause = error if isinstance(error, HTTPError) else getattr(error, "reason", error)
    if code in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
        return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(address))
    if code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return PermissionError(str(cause))
    if isinstance(cause, ssl.SSLCertVerificationError):
        return MpirnaError(
            f"{address}: its server's certificate is not trusted ({cause.verify_message}). "
            "Name your site's certificates in SSL_CERT_FILE."
        )
    if isinstance(cause, InvalidURL | ValueError):
        return MpirnaError(f"{address}: not a valid address. In a password, write / as %2F, ? as %3F and # as %23.")
    reason = without_secrets(str(cause))
    return MpirnaError(f"{address}: cannot be fetched ({reason}). If the nodes cannot reach it, download it first.")
