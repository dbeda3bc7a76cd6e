"""What PyTorch's DataLoader asks of a dataset, without importing PyTorch."""

import functools
import sys
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from torch.utils.data import Dataset, IterableDataset  # type: ignore[import-not-found, unused-ignore]

    MapStyle: TypeAlias = Dataset[Any]
    IterableStyle: TypeAlias = IterableDataset[Any]
else:

    class _Style:
        """`isinstance` also asks for `__class__`. So an object counts as one of PyTorch's datasets
        once the caller has imported that, whether before or after the object was made."""

        _torch_base: ClassVar[str]

        @property
        def __class__(self) -> type:
            base = getattr(sys.modules.get("torch.utils.data"), self._torch_base, None)
            return _with_base(type(self), base) if base else type(self)

        def __reduce__(self) -> tuple[Any, ...]:
            return object.__new__, (type(self),), vars(self)

    class MapStyle(_Style):
        _torch_base = "Dataset"

    class IterableStyle(_Style):
        _torch_base = "IterableDataset"


@functools.cache
def _with_base(kind: type, base: type) -> type:
    return type(kind.__name__, (kind, base), {})


class LoaderWorker(NamedTuple):
    """A DataLoader takes one batch from each of its workers in turn."""

    number: int
    workers: int
    seed: int
    """The same in all workers that were started together."""


def loader_worker() -> LoaderWorker | None:
    """This process, if it is a DataLoader's worker."""
    loading = sys.modules.get("torch.utils.data")
    if info := loading and loading.get_worker_info():
        return LoaderWorker(info.id, info.num_workers, info.seed - info.id)
    return None
