"""The fitted graph as files, which is how it reaches the tasks that write."""

import threading
from dataclasses import dataclass
from typing import Self

from arrayfeed import storage
from arrayfeed.dataset.format.manifest import fold_folder
from arrayfeed.stages.work_folder import Written
from arrayfeed_transforms import Recipe
from arrayfeed_transforms.apply import Graph

_graphs: dict[str, Graph] = {}
_graphs_lock = threading.Lock()


@dataclass(frozen=True)
class FittedGraph:
    """A recipe, and the files that tf.Transform made of it, with those of its folds."""

    recipe: Recipe
    folder: str
    files: tuple[Written, ...]

    def of_fold(self, fold: int) -> Self:
        """Folds share the graph if it fits nothing."""
        folder = storage.join(self.folder, fold_folder(fold))
        files = tuple(file for file in self.files if file.path.startswith(folder + "/"))
        return type(self)(self.recipe, folder, files) if files else self

    def load(self) -> Graph:
        """Loading takes a second, so a process does it once for all its threads."""
        if not self.files:
            return Graph.for_writing(self.recipe, None)
        key = repr((self.files, self.recipe))
        with _graphs_lock:
            if key not in _graphs:
                _graphs.clear()
                _graphs[key] = Graph.for_writing(self.recipe, self._local_folder())
            return _graphs[key]

    def _local_folder(self) -> str:
        if not storage.is_remote(self.folder):
            return self.folder
        copy = storage.folder_until_exit("arrayfeed-graph-")
        for file in self.files:
            name = storage.relative(file.path, self.folder)
            storage.write_bytes(storage.join(copy, name), storage.read_bytes(file.path))
        return copy
