"""`predict`: a function's answers for new files, in raw units and by recording."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from arrayfeed.config.model import Config
from arrayfeed.config.window import Window
from arrayfeed.dataset.read import elements, selection
from arrayfeed.dataset.read.contents import Contents
from arrayfeed.errors import UsageError
from arrayfeed.job.canvas import Canvas, Footprint
from arrayfeed.job.stream import LocatedBatch, located_batches
from arrayfeed.job.target import Target, footprint_of
from arrayfeed.schema import Batch, Values
from arrayfeed_transforms.arrays.libraries import to_numpy

_ORIGIN, _FILE = "/origin", "/file"
"""Keys of a batch that no feature can have."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Prediction:
    """The answers for one recording."""

    file: str
    """The input file's path."""
    recording: int
    """From 0, within the file."""
    values: Values
    """The whole recording, with its axes as in the file, or else a row for each sample.

    It is the recording if `y` holds the whole window, or the same places of it as `x`. A forecast
    or a label gives rows.
    """
    starts: Values
    """Where each sample starts in the recording."""
    _draw: Callable[[], Values] = field(repr=False)

    @cached_property
    def map(self) -> Values:
        """The whole recording in either case. A window's label stands at its centre or event.

        A forecast stands at the places that it is for. All other places are NaN.
        """
        return self._draw()


class Predictor:
    def __init__(
        self,
        contents: Contents,
        function: Callable[[Any], Any],
        *,
        x: selection.Names,
        y: str | None,
        raw: bool,
        inverse: bool,
    ) -> None:
        if not callable(function):
            raise UsageError(f"`predict` takes a function first, not {function!r:.80}.")
        manifest, self._contents, self._function = contents.manifest, contents, function
        self._names = selection.choose("x", x, manifest.raw if raw else manifest.transformed)
        self._is_dict, self._raw = not isinstance(x, str), raw
        self.sources = self._names if raw else contents.program.sources(self._names)
        """The raw features that the files must have."""
        self._target = None
        if y is not None:
            [y] = selection.choose("y", [y], manifest.transformed)
            self._target = Target.of(contents, y, inverse=inverse)

    def run(self, config: Config, batch_size: int) -> Iterator[Prediction]:
        outputs = () if self._raw else self._names
        found = located_batches(self._contents, config, outputs, by_recording=True)
        has_events = bool(config.window and config.window.at)
        batches = elements.rebatched((_with_origins(one, has_events) for one in found), batch_size)
        return self._predictions(batches, config.window)

    def _predictions(self, batches: Iterator[Batch], window: Window | None) -> Iterator[Prediction]:
        """The parts of one array stay open together, since its events may come in any order."""
        for _, pieces in itertools.groupby(self._answers(batches), lambda piece: piece[0]):
            results: dict[int, _Gathered] = {}
            for (file, *_), origins, answers in pieces:
                recording = int(origins["recording"][0])
                if recording not in results:
                    results[recording] = _Gathered(self._target, self._is_whole, window, file)
                results[recording].add(origins, answers)
            for recording in sorted(results):
                yield results.pop(recording).prediction()

    @cached_property
    def _is_whole(self) -> bool:
        """Whether `y` holds the whole window, or the same places of it as an `x`."""
        manifest = self._contents.manifest
        if not (self._target and (found := self._target.footprint())):
            return False
        sizes = Window.model_validate(manifest.config["window"]).sizes
        others = [Footprint(places=tuple(map(np.arange, sizes)))] + [
            footprint_of(self._contents, name, manifest.feature_config(name))
            for name in self.sources
            if name in manifest.places
        ]
        return any(map(found[0].holds_the_same, others))

    def _answers(self, batches: Iterator[Batch]) -> Iterator[tuple[Any, Values, Values]]:
        """For each run of samples from one recording: its array, their origins and the answers."""
        for batch in batches:
            files, origins = np.asarray(batch[_FILE]), np.asarray(batch[_ORIGIN])
            shapes = [[one.shape for one in s] for s in batch.values() if isinstance(s, list)]
            for alike in _runs(list(zip(*shapes, strict=True)) or [()] * len(files)):
                answers = self._call({name: np.array(batch[name][alike]) for name in self._names})
                keys = origins[["file_set", "array", "recording"]][alike].tolist()
                keys = [(file, *key) for file, key in zip(files[alike], keys, strict=True)]
                for rows in _runs(keys):
                    yield keys[rows.start][:-1], origins[alike][rows], answers[rows]

    def _call(self, inputs: dict[str, Values]) -> Values:
        count = len(inputs[self._names[0]])
        result = self._function(inputs if self._is_dict else inputs[self._names[0]])
        is_several = result is None or isinstance(result, dict | tuple)
        answers = np.empty(()) if is_several else np.array(to_numpy(result))
        if answers.shape[:1] != (count,):
            gave = type(result).__name__ if is_several else f"the shape {list(answers.shape)}"
            raise UsageError(
                f"For a batch of {count} samples the function gave {gave}, and `predict` needs one "
                "array with a row for each."
            )
        answers = answers.astype(object) if answers.dtype.kind == "U" else answers
        return self._target.checked(answers) if self._target else answers


class _Gathered:
    """One recording's answers so far."""

    def __init__(
        self, target: Target | None, is_whole: bool, window: Window | None, file: str
    ) -> None:
        self._target, self._is_whole, self._window, self._file = target, is_whole, window, file
        self._starts, self._rows = list[Values](), list[Values]()
        self._canvas: Canvas | None = None

    def add(self, origins: Values, answers: Values) -> None:
        if self._target and (row := self._target.first_without_class(answers)) is not None:
            raise UsageError(
                f"The scores for {self._file}, recording {origins['recording'][row]}, have NaN in "
                f"the sample that starts at {origins['start'][row].tolist()}, so no class is the "
                "best. If the input has NaN, fill it in your function or with the step "
                "`fill_missing`."
            )
        self._origin, self._example = origins[0].copy(), answers[:0].copy()
        self._starts.append(origins["start"].copy())
        if self._is_whole:
            self._paint(answers, origins["start"])
        else:
            self._rows.append(answers)

    def prediction(self) -> Prediction:
        starts = np.concatenate(self._starts)
        if self._is_whole:
            values = self._whole()
            self._canvas = None
        else:
            self._starts, self._rows = [starts], [np.concatenate(self._rows)]
            values = self._target.undo(self._rows[0]) if self._target else self._rows[0]
        return Prediction(
            file=self._file,
            recording=int(self._origin["recording"]),
            values=values,
            starts=starts if starts.shape[1] > 1 else starts[:, 0],
            _draw=(lambda: values) if self._is_whole else self._drawn,
        )

    def _drawn(self) -> Values:
        self._paint(self._rows[0], self._starts[0])
        return self._whole()

    @cached_property
    def _footprint(self) -> tuple[Footprint, int]:
        """With the number of axes that it knows a sample to have."""
        if self._target and (found := self._target.footprint()):
            return found[0], len(found[1])
        return Footprint.of_label(self._window), 0

    def _paint(self, answers: Values, starts: Values) -> None:
        target, (footprint, axes) = self._target, self._footprint
        values = target.for_averaging(answers) if target else answers
        if not self._canvas:
            votes = target.are_classes(values, answers) if target else values.dtype.kind in "biuO"
            self._canvas = Canvas(footprint, self._origin["lengths"], votes=votes)
        self._canvas.add(footprint.as_boxes(values, axes), starts)

    def _whole(self) -> Values:
        assert self._canvas
        target, example = self._target, self._example
        whole = self._canvas.result(lambda some: target.finish(some, example) if target else some)
        return self._footprint[0].as_in_file(whole)


def _with_origins(batch: LocatedBatch, has_events: bool) -> Batch:
    located, file_sets = batch.located, batch.origins.file_sets
    numbers = [(name, np.int64) for name in ("file_set", "array", "recording")]
    corners = [(name, np.int64, located.starts.shape[1:]) for name in ("start", "lengths")]
    origins = np.empty(len(file_sets), [*numbers, *corners])
    origins["file_set"], origins["recording"] = file_sets, located.recordings
    origins["start"], origins["lengths"] = located.starts, located.lengths
    first_of_array = located.first_places - located.offsets * located.lengths[:, 1:].prod(axis=1)
    origins["array"] = first_of_array if has_events else located.recordings
    return batch.samples | {_ORIGIN: origins, _FILE: batch.origins.paths}


def _runs(keys: list[Any]) -> Iterator[slice]:
    """Of equal keys."""
    start = 0
    for _, run in itertools.groupby(keys):
        yield slice(start, start := start + len(list(run)))
