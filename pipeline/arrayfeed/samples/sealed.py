"""A list that another process unpacks only if it looks inside."""

import pickle
import zlib
from collections.abc import Sequence
from typing import Any, TypeVar

_Item = TypeVar("_Item")


class Sealed(Sequence[_Item]):
    """A table's files are most of a plan, and most tasks need them only to name one in an error."""

    def __init__(self, items: Sequence[_Item] | None, content: bytes = b"") -> None:
        self._items, self._content = items, content

    def __reduce__(self) -> tuple[Any, ...]:
        self._content = self._content or zlib.compress(pickle.dumps(self._items), 1)
        return type(self), (None, self._content)

    def __len__(self) -> int:
        return len(self._opened())

    def __getitem__(self, key: Any) -> Any:
        return self._opened()[key]

    def _opened(self) -> Sequence[_Item]:
        if self._items is None:
            self._items = pickle.loads(zlib.decompress(self._content))
        return self._items
