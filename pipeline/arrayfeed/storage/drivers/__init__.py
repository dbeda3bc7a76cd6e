"""The fsspec file systems by which both the pipeline and the readers reach buckets."""

import functools
import importlib
import logging
import os
import threading

from arrayfeed.errors import UsageError
from arrayfeed.storage.base import Flags
from arrayfeed.storage.drivers.base import Address, BucketDriver

_DRIVERS = {
    "gs": ("gcs", "GcsDriver", "gcsfs"),
    "gcs": ("gcs", "GcsDriver", "gcsfs"),
    "s3": ("s3", "S3Driver", "s3fs"),
    "s3a": ("s3", "S3Driver", "s3fs"),
}
SCHEMES = frozenset(_DRIVERS)
_SETTINGS = ("AWS_", "GOOGLE_", "STORAGE_EMULATOR_HOST")

# gcsfs logs a warning when it is imported, and a traceback for errors that it also raises.
logging.getLogger("gcsfs").addHandler(logging.NullHandler())


def driver_for(url: str, flags: Flags) -> BucketDriver:
    """With the credentials as they are now. A fork gets its own, since sockets cannot be shared."""
    address, process = Address.of(url), os.getpid()
    settings = tuple((name, os.environ[name]) for name in os.environ if name.startswith(_SETTINGS))
    with _lock(process):
        return _connect(address.scheme, address.access, flags, settings, process)


@functools.cache
def _lock(_process: int) -> threading.Lock:
    return threading.Lock()


@functools.lru_cache(maxsize=16)
def _connect(scheme: str, access: str, flags: Flags, *_key: object) -> BucketDriver:
    if scheme not in _DRIVERS:
        raise UsageError(
            f"{scheme}:// paths are not supported. Use a local path, gs:// or s3://; "
            "other storage works once it is mounted as a folder."
        )
    module, name, package = _DRIVERS[scheme]
    try:
        kind: type[BucketDriver] = getattr(importlib.import_module(f"{__name__}.{module}"), name)
    except ImportError as error:
        raise UsageError(
            f"{scheme}:// paths need the fsspec driver {package}. Run `pip install {package}`."
        ) from error
    return kind(scheme, access, dict(flags))
