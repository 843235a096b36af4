"""Paths that may be on S3."""

import shutil
from pathlib import Path
from typing import Any, cast

from mpirna.errors import UsageError

SCHEME = "s3://"
_READ_AHEAD_BYTES, _PART_BYTES = 8 << 20, 32 << 20


def location(text: str) -> Path:
    """What is returned for S3 acts as a Path, but other programs cannot open it."""
    if not text.lower().startswith(SCHEME):
        return Path(text)
    try:
        import s3fs  # noqa: F401
        from upath import UPath
    except ImportError as error:
        raise UsageError(f"{text}: S3 needs mpirna's extra 's3'. Install it with pip install '.[s3]'.") from error
    options: dict[str, Any] = {"use_listings_cache": False, "default_block_size": _READ_AHEAD_BYTES}
    retries = {"retries": {"max_attempts": 4, "mode": "standard"}}
    return cast(Path, UPath(SCHEME + text[len(SCHEME) :].rstrip("/"), config_kwargs=retries, **options))


def is_remote(path: Path) -> bool:
    return str(path).startswith(SCHEME)


def upload(local: Path, remote: Path) -> None:
    remote.fs.put_file(str(local), remote.path, chunksize=_PART_BYTES)  # type: ignore[attr-defined]


def download_folder(remote: Path, local: Path) -> None:
    local.mkdir()
    for path in filter(lambda path: path.is_file(), remote.iterdir()):
        with path.open("rb") as source, (local / path.name).open("wb") as out:
            shutil.copyfileobj(source, out, _PART_BYTES)
