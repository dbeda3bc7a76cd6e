"""Google Cloud Storage, through the client that Beam makes from the pipeline's options."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from arrayfeed.beam_internals import beam  # First, since it imports Google's packages quietly.

# isort: split
import google.auth
from google.api_core import exceptions
from google.auth.exceptions import DefaultCredentialsError, RefreshError
from google.cloud.storage.retry import DEFAULT_RETRY
from requests.adapters import HTTPAdapter

from arrayfeed.storage.base import CONNECTIONS, FileInfo, failure, split

UPLOAD_CHUNK_BYTES = 16 * 2**20
"""The client holds a chunk in memory, and its default is 100 MiB."""


class GcsStore:
    """Every call is retried: a repeated upload or delete of ours changes nothing."""

    def __init__(self, options: Any) -> None:
        with _os_errors("gs://"):
            self._client = beam.io.gcp.gcsio.create_storage_client(options, _has_credentials())
        for scheme in ("http://", "https://"):
            self._client._http.mount(scheme, HTTPAdapter(pool_maxsize=CONNECTIONS))

    def _blob(self, url: str) -> Any:
        bucket, key = split(url)
        return self._client.bucket(bucket).blob(key)

    def head(self, url: str) -> FileInfo:
        with _os_errors(url):
            blob = self._blob(url)
            blob.reload()
        return FileInfo(url, blob.size, str(blob.generation))

    def list(self, prefix: str, *, deep: bool, page: int = 1000) -> Iterator[FileInfo | str]:
        bucket, key = split(prefix)
        with _os_errors(prefix):
            listing = self._client.list_blobs(
                bucket, prefix=key, delimiter=None if deep else "/", page_size=page
            )
            for found in listing.pages:
                for blob in found:
                    yield FileInfo(f"gs://{bucket}/{blob.name}", blob.size, str(blob.generation))
                for folder in found.prefixes:
                    yield f"gs://{bucket}/{folder}"

    def get(self, url: str, start: int, stop: int, version: str | None = None) -> bytes:
        with _os_errors(url):
            try:
                content: bytes = self._blob(url).download_as_bytes(
                    start=start,
                    end=stop - 1,
                    raw_download=True,  # Otherwise the service unzips it and ignores the range.
                    checksum=None,  # There is one only for the whole object.
                    if_generation_match=int(version) if version else None,
                )
            except exceptions.RequestRangeNotSatisfiable:
                return b""
        return content

    def put(self, url: str, content: IO[bytes], size: int) -> None:
        with _os_errors(url):
            blob = self._blob(url)
            blob.chunk_size = UPLOAD_CHUNK_BYTES
            blob.upload_from_file(content, size=size, checksum="crc32c", retry=DEFAULT_RETRY)

    def copy(self, source: str, target: str) -> None:
        with _os_errors(source):
            origin, blob = self._blob(source), self._blob(target)
            token, _, _ = blob.rewrite(origin, retry=DEFAULT_RETRY)
            while token:
                token, _, _ = blob.rewrite(origin, token=token, retry=DEFAULT_RETRY)

    def delete(self, url: str) -> None:
        with _os_errors(url):
            self._blob(url).delete(retry=DEFAULT_RETRY)


def _has_credentials() -> bool:
    """Asked once here, since Beam asks for half a minute before it goes on without any."""
    if os.environ.get("STORAGE_EMULATOR_HOST"):
        return False
    try:
        google.auth.default()
    except DefaultCredentialsError:
        return False
    return True


@contextmanager
def _os_errors(url: str) -> Iterator[None]:
    try:
        yield
    except exceptions.GoogleAPICallError as error:
        raise failure(url, error.code, error.message) from error
    except RefreshError as error:
        raise failure(url, 401, error) from error
    except Exception as error:  # Of five libraries, with no base class in common.
        raise failure(url, None, error) from error
