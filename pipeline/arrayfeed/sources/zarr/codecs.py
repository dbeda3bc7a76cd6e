"""Stand-ins for the compressors in an array's metadata, which keep each chunk to its size."""

import asyncio
from dataclasses import dataclass
from typing import Any, Self

import numcodecs
from numcodecs.compat import ensure_bytes
from zarr.abc.codec import BytesBytesCodec
from zarr.registry import register_codec

from arrayfeed.sources import inflation

_NAME = "arrayfeed.bounded"
_SIZE_AT = {"blosc": 4, "lz4": 0}
"""Where these state what they will give, in four little-endian bytes."""


def with_bounded_codecs(metadata: dict[str, Any], limit: int) -> dict[str, Any]:
    def bounded(codec: Any) -> Any:
        if not isinstance(codec, dict):
            return codec
        if "id" in codec:  # Zarr 2.
            return (
                {"id": _NAME, "inner": codec, "limit": limit} if _inflates(codec["id"]) else codec
            )
        name, options = codec["name"].removeprefix("numcodecs."), codec.get("configuration", {})
        if _inflates(name):
            return {
                "name": _NAME,
                "configuration": {"inner": {**options, "id": name}, "limit": limit},
            }
        if "codecs" in options:  # A shard.
            return {**codec, "configuration": with_bounded_codecs(options, limit)}
        return codec

    changed = dict(metadata)
    for key in ("compressor", "filters", "codecs"):
        if settings := metadata.get(key):
            changed[key] = (
                list(map(bounded, settings)) if isinstance(settings, list) else bounded(settings)
            )
    return changed


def _inflates(name: str) -> bool:
    return name in inflation.STREAMS or name in _SIZE_AT


def _decode(content: bytes, inner: dict[str, Any], limit: int) -> bytes:
    name = inner["id"]
    if name in inflation.STREAMS:
        return inflation.inflated(name, content, limit, **inner)
    inflation.check_inflated(int.from_bytes(content[_SIZE_AT[name] :][:4], "little"), limit)
    return bytes(numcodecs.get_codec({"id": name}).decode(content))


class _Bounded2(numcodecs.abc.Codec):
    codec_id = _NAME

    def __init__(self, inner: dict[str, Any], limit: int) -> None:
        self.inner, self.limit = inner, limit

    def decode(self, buf: Any, out: Any = None) -> bytes:
        return _decode(ensure_bytes(buf), self.inner, self.limit)

    def encode(self, buf: Any) -> bytes:
        raise NotImplementedError("Input is never written.")


@dataclass(frozen=True, eq=False)
class _Bounded3(BytesBytesCodec):
    is_fixed_size = False

    inner: dict[str, Any]
    limit: int

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        return cls(**data["configuration"])

    async def _decode_single(self, chunk_data: Any, chunk_spec: Any) -> Any:
        content = await asyncio.to_thread(_decode, chunk_data.to_bytes(), self.inner, self.limit)
        return chunk_spec.prototype.buffer.from_bytes(content)

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: Any) -> int:
        raise NotImplementedError("A compressor's size is not known beforehand.")


numcodecs.register_codec(_Bounded2)
register_codec(_NAME, _Bounded3)
