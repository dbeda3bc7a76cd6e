"""Which features a reader gives, and in which form."""

from collections.abc import Collection, Iterable
from typing import TypeAlias

from arrayfeed.dataset.format.manifest import Manifest
from arrayfeed.errors import UsageError
from arrayfeed.schema import FeatureType

Names: TypeAlias = str | Iterable[str]


def is_transformed(manifest: Manifest) -> bool:
    """Whether steps or a `dtype` make the final values differ from the raw ones."""
    return manifest.has_graph or manifest.raw != manifest.transformed


def needs_steps(manifest: Manifest, raw: bool) -> bool:
    """Whether the stored values are not yet those that were asked for."""
    return manifest.stores_raw and not raw and is_transformed(manifest)


def offered(manifest: Manifest, raw: bool) -> dict[str, FeatureType]:
    if not raw:
        return manifest.transformed
    if not manifest.stores_raw and is_transformed(manifest):
        raise UsageError(
            "raw=True needs the untransformed samples, and this dataset stores transformed ones. "
            "Build it with `store: raw`, or undo the steps with `inverse`."
        )
    return manifest.raw


def choose(
    argument: str, names: Names, known: Collection[str], noun: str = "feature"
) -> tuple[str, ...]:
    """The names that an argument gives, once each."""
    chosen = (
        tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)
    )
    if not chosen:
        raise UsageError(f"`{argument}` is empty. Choose from: {', '.join(known)}.")
    for name in chosen:
        if not isinstance(name, str) or name not in known:
            raise UsageError(
                f"`{argument}` names {name!r}, which is not a {noun} of this dataset. "
                f"Choose from: {', '.join(known)}."
            )
    return tuple(dict.fromkeys(chosen))
