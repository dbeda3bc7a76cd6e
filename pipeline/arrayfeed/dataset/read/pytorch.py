"""What PyTorch's DataLoader asks of a dataset, without importing PyTorch."""

import functools
import os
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

        def __add__(self, other: Any) -> Any:
            loading = sys.modules.get("torch.utils.data")
            return loading.ConcatDataset([self, other]) if loading else NotImplemented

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


def loader_worker(maker: int) -> LoaderWorker | None:
    """This process, if it is one of a DataLoader's workers that all iterate over their copies.

    An object that the worker made itself is no copy. `maker` is the id of the process that made it.
    """
    loading = sys.modules.get("torch.utils.data")
    if not (loading and (info := loading.get_worker_info())) or maker == os.getpid():
        return None
    if not isinstance(info.dataset, loading.IterableDataset):
        return None
    return LoaderWorker(info.id, info.num_workers, info.seed - info.id)
