"""What makes the dataset's folder, and each fold's, one that `tft.TFTransformOutput` opens."""

from collections.abc import Iterator

from arrayfeed import storage
from arrayfeed.dataset.format.manifest import (
    ASSET_MAP,
    TRANSFORM_FN,
    TRANSFORMED_SCHEMA,
    Manifest,
    fold_folder,
)
from arrayfeed.dataset.format.tf_transform import schema_files, vocabulary_files
from arrayfeed.job.fit_report import FitReport
from arrayfeed.stages.graph import FittedGraph
from arrayfeed.stages.work_folder import Written
from arrayfeed.stats.document import Fitted


def graph_folders(
    graph: FittedGraph, fit: FitReport, manifest: Manifest
) -> Iterator[tuple[str, Written | bytes]]:
    """By their names in the dataset: the graphs' own files, and the content of the others."""
    yield from _folder(graph, fit.constants, manifest).items()
    for fold, constants in enumerate(fit.fold_constants):
        of_fold = graph.of_fold(fold)
        for name, file in _folder(of_fold, constants, manifest).items():
            path = f"{fold_folder(fold)}/{name}"
            if of_fold is graph and isinstance(file, Written):  # The graph fits nothing.
                yield path, storage.read_bytes(file.path)
            else:
                yield path, file


def _folder(
    graph: FittedGraph, constants: Fitted, manifest: Manifest
) -> dict[str, Written | bytes]:
    files = {storage.relative(file.path, graph.folder): file for file in graph.files}
    asset_map, schema = (
        storage.read_bytes(files[name].path) if name in files else b""
        for name in (ASSET_MAP, TRANSFORMED_SCHEMA)
    )
    vocabularies = {
        name: step["values"]
        for name, steps in constants.items()
        for step in steps
        if step["step"] == "vocabulary"
    }
    return {
        **{name: file for name, file in files.items() if name.startswith(f"{TRANSFORM_FN}/")},
        **vocabulary_files(vocabularies, asset_map),
        **schema_files(manifest, vocabularies, schema),
    }
