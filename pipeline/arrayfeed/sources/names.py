"""The names within a file: matching them with `*`, and putting them in order."""

import re
from collections.abc import Collection

from natsort import natsort_keygen

from arrayfeed.sources.faults import NAMES_SHOWN, ArrayOrigin
from arrayfeed.text import printable_name, some_of

_parts_of = natsort_keygen()


def encode_name(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")


def decode_name(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape")


def pattern(name: str) -> re.Pattern[str]:
    """With a group for each `*`."""
    return re.compile("(.*)".join(map(re.escape, name.split("*"))), re.DOTALL)


def only_match(name: str, names: Collection[str], kind: str, origin: ArrayOrigin) -> str:
    """The one of `names` that `name` stands for."""
    found = list(filter(pattern(name).fullmatch, names))
    if not found:
        raise origin.missing(f"{kind} like", name, names)
    if found[1:]:
        listing = some_of(list(map(printable_name, found)), NAMES_SHOWN)
        raise origin.error(
            f"has {len(found):,} {kind}s like {name!r}: {listing}. `*` must match exactly one, "
            "so spell out more of the name."
        )
    return found[0]


def natural_key(name: str) -> bytes:
    """Sorts as natsort's tuple of texts and numbers does, in a third of the memory."""
    return b"\0".join(
        part.encode(errors="surrogatepass")
        if isinstance(part, str)
        else f"{len(str(part)):04}{part}".encode()
        for part in _parts_of(name)
    )
