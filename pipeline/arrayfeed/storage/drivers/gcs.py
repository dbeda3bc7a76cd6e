"""Google Cloud Storage, through gcsfs."""

from collections.abc import Mapping
from typing import Any

import aiohttp
import google.auth
from fsspec.config import apply_config
from gcsfs.checkers import get_consistency_checker
from gcsfs.core import GCSFileSystem
from gcsfs.retry import HttpError
from google.auth import exceptions, impersonated_credentials

from arrayfeed.storage.base import FileInfo
from arrayfeed.storage.drivers.base import (
    ANONYMOUS,
    REQUESTER_PAYS,
    UNCACHED,
    Address,
    BucketDriver,
    Page,
)

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_SESSION = {"trust_env": True, "auto_decompress": False, "skip_auto_headers": ["Accept-Encoding"]}
"""An object that is marked as compressed is read as it is stored, or a range has no meaning."""


class GcsDriver(BucketDriver):
    """Not on `gcsfs.GCSFileSystem`, a subclass whose gRPC channels do not survive a fork."""

    def _upload_options(self, size: int) -> dict[str, int]:
        return {"chunksize": 16 * 2**20}

    def _connect(self, mode: str, project: str, flags: Mapping[str, Any]) -> Any:
        # Without a timeout, gcsfs waits for ever on a connection that has gone silent.
        timeout = aiohttp.ClientTimeout(sock_connect=20, sock_read=120)
        options: dict[str, Any] = {"consistency": "md5", "requests_timeout": timeout}
        options |= apply_config(GCSFileSystem, {})
        options["session_kwargs"] = _SESSION | options.get("session_kwargs", {})
        if mode == ANONYMOUS:
            options["token"] = "anon"
        elif accounts := flags.get("impersonate_service_account"):
            *delegates, target = accounts.split(",")
            credentials, _ = google.auth.default(_SCOPES)
            options["token"] = impersonated_credentials.Credentials(
                credentials, target, _SCOPES, delegates
            )
        files = GCSFileSystem(**options | UNCACHED)
        if mode == REQUESTER_PAYS:
            files.requester_pays = project or flags.get("project") or files.project
            if not files.requester_pays:
                raise ValueError(f"name the project that pays: gs://{mode}:PROJECT@BUCKET")
        return files

    def _status(self, error: Exception) -> int | None:
        if _is_passing_refresh(error):
            return 503
        match error:
            case HttpError():
                return int(error.code or 500)
            case FileNotFoundError():
                return 404
            case FileExistsError():
                return 412
            case exceptions.TransportError():
                return None
            case _ if isinstance(error.__cause__ or error, exceptions.GoogleAuthError):
                return 401
            case OSError() if str(error).startswith("Forbidden"):
                return 403
            case ValueError() | TypeError() | LookupError():
                return 403 if "requester pays" in str(error) else 400
        return None

    def _head(self, at: Address) -> FileInfo:
        return _info(at, self._files.call("GET", "b/{}/o/{}", at.bucket, at.key, json_out=True))

    def _page(self, at: Address, deep: bool, size: int, token: str | None) -> Page:
        query = {"prefix": at.key, "delimiter": None if deep else "/", "pageToken": token}
        found = self._files.call(
            "GET", "b/{}/o", at.bucket, json_out=True, maxResults=size, **query
        )
        objects = [_info(at, item) for item in found.get("items", ())]
        return [*objects, *map(at.url, found.get("prefixes", ()))], found.get("nextPageToken")

    def _get(self, at: Address, byte_range: str | None, version: str | None) -> bytes:
        headers = {"Accept-Encoding": "gzip"} | ({"Range": byte_range} if byte_range else {})
        url = self._files.url(at.name)
        return bytes(self._files.call("GET", url, headers=headers, ifGenerationMatch=version)[1])

    def _put(self, at: Address, content: bytes, version: str | None) -> None:
        """Not by `pipe_file`, whose MIME form lets a last byte of 13 pass for a line's end."""
        if not content and version is None:  # Emulators fail on a request without a body.
            self._files.pipe_file(at.name, content)
            return
        url = self._files.base.replace("/storage/v1/", "/upload/storage/v1/") + "b/{}/o"
        query = {"uploadType": "media", "name": at.key}
        query |= {} if version is None else {"ifGenerationMatch": version or "0"}
        stored = self._files.call("POST", url, at.bucket, data=content, json_out=True, **query)
        checker = get_consistency_checker(self._files.consistency)
        checker.update(content)
        checker.validate_json_response(stored)


def _is_passing_refresh(error: BaseException | None) -> bool:
    """gcsfs reports any failure to refresh a token as 401, with the true one as its cause."""
    is_refresh = False
    while error:
        is_refresh |= isinstance(error, exceptions.RefreshError)
        is_down = isinstance(error, exceptions.TransportError) or getattr(error, "retryable", False)
        if is_refresh and is_down:
            return True
        error = error.__cause__
    return False


def _info(at: Address, item: Mapping[str, Any]) -> FileInfo:
    return FileInfo(at.url(item["name"]), int(item["size"]), str(item["generation"]))
