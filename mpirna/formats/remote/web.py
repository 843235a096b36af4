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
"""To reach a place in a file whose server sends only whole files."""
_TIMEOUT_SECONDS = 60
_GLANCED_BYTES = 1 << 16
_URL_MARKS = "%/:=&?~#+!$,;'@()*[]"


class Status(NamedTuple):
    st_size: int
    st_mtime: float
    """If the server gives no date, a fraction of a second that stands for the file's ETag, or else for its start."""
    start_checksum: int = 0
    """It tells apart files whose addresses differ only in their queries."""
    st_ino: int = -1
    """For a local file's `samefile`."""


@dataclass(frozen=True, order=True, repr=False)
class WebPath:
    """As much of a Path as an input needs. As text it is the address without its password and query."""

    secret_address: str
    """As it was typed. Only a request and a job's script may have it."""

    def __str__(self) -> str:
        return safe_address(self.secret_address)

    def __repr__(self) -> str:
        return f"WebPath({str(self)!r})"

    def __truediv__(self, name: str) -> "WebPath | Path":
        return Path(name) if os.path.isabs(name) else WebPath(urljoin(self.secret_address, quote(name, _URL_MARKS)))

    @property
    def parent(self) -> "WebPath":
        return WebPath(urljoin(self.secret_address, "."))

    @property
    def name(self) -> str:
        return PurePosixPath(unquote(str(self).partition("://")[2].partition("/")[2])).name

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

    def open(self, mode: str = "r", encoding: str | None = None) -> IO[Any]:
        stream = io.BufferedReader(_Download(self))
        return stream if mode == "rb" else io.TextIOWrapper(stream, encoding)


class _Download(io.RawIOBase):
    _response: HTTPResponse | None = None

    def __init__(self, address: WebPath) -> None:
        self._address, self._status, self._place = address, _status_of(address), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        place = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._place, os.SEEK_END: self._status.st_size}[whence]
        if place != self._place:
            self._hang_up()
            self._place = place
        return place

    def readinto(self, buffer: Any) -> int:
        if self._place >= self._status.st_size or not len(buffer):
            return 0
        count = _with_retries(self._address, lambda: self._receive(buffer))
        self._place += count
        return count

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _receive(self, buffer: Any) -> int:
        try:
            if not (count := (self._response or self._connect()).readinto(buffer)):
                raise IncompleteRead(b"")
        except Exception:
            self._hang_up()
            raise
        return count

    def _connect(self) -> HTTPResponse:
        self._response = response = _get(self._address, f"{self._place}-")
        if _size_in(response) != self._status.st_size or _date_in(response) not in (None, self._status.st_mtime):
            raise MpirnaError(f"{self._address}: it has changed during the run. Run again.")
        if response.status != HTTPStatus.PARTIAL_CONTENT:
            if self._place > MAX_SKIPPED_BYTES:
                raise MpirnaError(f"{self._address}: its server cannot send a part of it. Download it first.")
            response.read(self._place)
        return response

    def _hang_up(self) -> None:
        if self._response:
            self._response.close()
        self._response = None


@cache
def _status_of(address: WebPath) -> Status:
    def ask() -> Status:
        # Not with HEAD, for which a signed address is not valid.
        try:
            response = _get(address, f"0-{_GLANCED_BYTES - 1}")
        except HTTPError as error:
            if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return Status(0, 0)
            raise
        with response:
            if (size := _size_in(response)) is None:
                raise MpirnaError(f"{address}: its server does not say how long it is. Download it first.")
            start = response.read(_GLANCED_BYTES)
            if len(start) < min(size, _GLANCED_BYTES):
                raise IncompleteRead(start)
            tag = response.headers.get("ETag", "").encode() or start
            date = _date_in(response)
            return Status(size, zlib.crc32(tag) / 2**32 if date is None else date, zlib.crc32(start))

    return _with_retries(address, ask)


def _get(address: WebPath, span: str) -> HTTPResponse:
    parts = urlsplit(address.secret_address)
    server = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    target = server + urlunsplit(parts._replace(scheme="", netloc=""))
    request = Request(
        quote(target, _URL_MARKS), headers={"Range": f"bytes={span}", "User-Agent": f"mpirna/{__version__}"}
    )

    # The password goes to this server alone, even if it sends the request on to another.
    passwords = HTTPPasswordMgrWithPriorAuth()
    if parts.username:
        user = unquote(parts.username)
        passwords.add_password(None, server, user, unquote(parts.password or ""), is_authenticated=True)
    opener = build_opener(HTTPBasicAuthHandler(passwords)) if parts.username else build_opener()
    return cast(HTTPResponse, opener.open(request, timeout=_TIMEOUT_SECONDS))


def _size_in(response: HTTPResponse) -> int | None:
    header = "Content-Range" if response.status == HTTPStatus.PARTIAL_CONTENT else "Content-Length"
    size = response.headers.get(header, "").rpartition("/")[2]
    return int(size) if size.isdecimal() else None


def _date_in(response: HTTPResponse) -> float | None:
    with suppress(ValueError):
        return parsedate_to_datetime(response.headers.get("Last-Modified", "")).timestamp()
    return None


def _with_retries(address: WebPath, request: Callable[[], T]) -> T:
    pauses = iter(PAUSES_BEFORE_RETRIES)
    while True:
        try:
            return request()
        except (OSError, HTTPException, ValueError) as error:
            if not _may_pass(error) or (pause := next(pauses, None)) is None:
                # The cause's own words may hold the address, and --debug would print them.
                raise _explained(address, error) from None
        time.sleep(pause)


def _may_pass(error: Exception) -> bool:
    if isinstance(error, HTTPError):
        return error.code >= HTTPStatus.INTERNAL_SERVER_ERROR or error.code == HTTPStatus.TOO_MANY_REQUESTS
    return not isinstance(getattr(error, "reason", error), ssl.SSLCertVerificationError | InvalidURL | ValueError)


def _explained(address: WebPath, error: Exception) -> Exception:
    code, cause = (
        getattr(error, "code", None),
        error if isinstance(error, HTTPError) else getattr(error, "reason", error),
    )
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
    cause = without_secrets(str(cause))
    return MpirnaError(f"{address}: cannot be fetched ({cause}). If the nodes cannot reach it, download it first.")
