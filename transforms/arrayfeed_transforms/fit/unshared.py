"""Running tf.Transform on workers that share no folder.

Its steps hand each other files, by their paths in one temporary folder, which TensorFlow must open
itself. It cannot on S3, nor on Google's buckets with all kinds of credentials. So each worker has
that folder on its own disk, and a file travels within the element that names it.

This relies on the labels of tf.Transform's steps. tests/internals fails if they change.
"""

import os
import pickle
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.pipeline import PipelineVisitor, PTransformOverride

_WITHIN = "WithoutSharedFolder/"
_NAME_FILES = (
    "/CreateSavedModel",
    "/ToTensorBinding",
    "/WriteMetadata",
    "/WriteTransformFnToTemp",
    "/WriteWholeFile",
    "/WaitForVocabularyFile",
)
"""The steps whose output is a path, or an analyzer's result that may be one."""


class WithoutSharedFolder(beam.PTransform):
    """Applies `fit`, whose one output then comes from the worker that has the exported graph."""

    def __init__(self, fit: Any) -> None:
        super().__init__()
        self._fit = fit

    def expand(self, numbers: Any) -> Any:
        exported = numbers | self._fit
        numbers.pipeline.replace_all([_WriteInOneStep()])
        numbers.pipeline.visit(_CarryFiles())
        return exported


class _NamesFiles:
    """An element type, by which a PCollection gets the coder."""


class _FilesCoder(beam.coders.Coder):
    def encode(self, value: Any) -> bytes:
        path = _path_in(value)
        files = {}
        if path and path.exists():
            found = [path, *sorted(path.rglob("*"))]
            files = {file: file.read_bytes() if file.is_file() else None for file in found}
        return pickle.dumps((value, files))

    def decode(self, encoded: bytes) -> Any:
        value, files = pickle.loads(encoded)
        # A folder's name is unique. A file may be what a failed attempt has left.
        if files and (path := _path_in(value)) and not path.is_dir():
            _restore(path, files)
        return value

    def estimate_size(self, value: Any) -> int:
        return 0


beam.coders.registry.register_coder(_NamesFiles, _FilesCoder)


def _path_in(value: Any) -> Path | None:
    if hasattr(value, "is_asset_filepath"):
        value = value.value if value.is_asset_filepath else None
    return None if value is None else Path(os.fsdecode(np.asarray(value).item()))


def _restore(path: Path, files: dict[Path, bytes | None]) -> None:
    """It appears whole, since other workers on this machine may be doing the same."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as aside:
        for file, content in files.items():
            copy = aside / file.relative_to(path.parent)
            if content is None:
                copy.mkdir()
            else:
                copy.write_bytes(content)
        try:
            os.replace(Path(aside, path.name), path)
        except OSError:
            if not path.is_dir():
                raise


class _CarryFiles(PipelineVisitor):
    def visit_transform(self, transform_node: Any) -> None:
        if _WITHIN not in (label := transform_node.full_label):
            return
        if label.endswith("/WaitForVocabularyFile"):  # It would never look at its side input.
            transform_node.transform.fn = beam.Map(_once_read).fn
        if label.endswith(_NAME_FILES):
            for output in transform_node.outputs.values():
                output.element_type = _NamesFiles


def _once_read(path: Any, y: Iterable[str]) -> Any:
    list(y)
    return path


class _WriteInOneStep(PTransformOverride):
    """Beam writes a vocabulary in several steps, which any workers may take."""

    def matches(self, applied_ptransform: Any) -> bool:
        writers = beam.io.WriteToText, beam.io.WriteToTFRecord
        is_within = _WITHIN in applied_ptransform.full_label
        return is_within and isinstance(applied_ptransform.transform, writers)

    def get_replacement_transform_for_applied_ptransform(self, applied_ptransform: Any) -> Any:
        return _WriteWhole(applied_ptransform.transform._sink)


class _WriteWhole(beam.PTransform):
    def __init__(self, sink: Any) -> None:
        super().__init__()
        self._sink = sink

    def expand(self, lines: Any) -> Any:
        return lines | beam.combiners.ToList() | "WriteWholeFile" >> beam.Map(_write, self._sink)


def _write(lines: list[Any], sink: Any) -> str:
    path: str = sink.file_path_prefix.get() + sink.file_name_suffix.get()
    writer = beam.io.filebasedsink.FileBasedSinkWriter(sink, path)
    for line in lines:
        writer.write(line)
    writer.close()
    return path
