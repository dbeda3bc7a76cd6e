"""The steps as a part of a model, which outlives the dataset. The layer and the module wrap it."""

import base64
import io
import shutil
import tempfile
import weakref
import zipfile
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
from pydantic import BaseModel, ConfigDict

from arrayfeed.errors import UsageError
from arrayfeed.schema import FeatureType
from arrayfeed_transforms.apply.graph import Graph
from arrayfeed_transforms.apply.inverse import Inverse
from arrayfeed_transforms.apply.program import Program
from arrayfeed_transforms.apply.rounding import check_precision, too_fine_error
from arrayfeed_transforms.apply.tf_internals import TRANSFORM_FN
from arrayfeed_transforms.arrays.libraries import Precision
from arrayfeed_transforms.layout import Output
from arrayfeed_transforms.recipe import FeatureRecipe, Recipe, StepId
from arrayfeed_transforms.steps.base import Constants

_REMEDY = (
    "Pass it in its raw type. Keras's `predict` and `fit` round NumPy input, so give those a "
    'tf.data.Dataset. To go on all the same, pass accept=["rounding"] to `layer` or `module`.'
)


class _SavedSteps(BaseModel):
    model_config = ConfigDict(frozen=True)

    features: dict[str, FeatureRecipe]
    outputs: dict[str, Output]
    constants: str
    """An .npz file in base64. A key is `POSITION/CONSTANT/N`, for the Nth of `features`."""

    @classmethod
    def of(cls, program: Program, names: Sequence[str]) -> Self:
        features, needed = list(program.recipe.features), program.sources(names)
        arrays: dict[str, Any] = {
            f"{position}/{key}/{features.index(name)}": _savable(values)
            for (name, position), constants in program.constants.items()
            for key, values in constants.items()
            if name in needed
        }
        np.savez_compressed(buffer := io.BytesIO(), **arrays)
        outputs = {name: program.outputs[name].model_copy(update={"port": None}) for name in names}
        return cls(features=program.recipe.features, outputs=outputs, constants=_as_text(buffer))

    def program(self, raw: dict[str, FeatureType], dtypes: dict[str, str]) -> Program:
        constants: dict[StepId, Constants] = {}
        for place, values in np.load(_from_text(self.constants)).items():
            position, key, number = place.split("/")
            step_id = list(self.features)[int(number)], int(position)
            is_text = values.dtype.kind == "U"
            constants.setdefault(step_id, {})[key] = values.astype(object) if is_text else values
        recipe = Recipe(self.features)
        return Program(
            recipe=recipe, constants=constants, raw=raw, outputs=self.outputs, dtypes=dtypes
        )


class Bundle(BaseModel):
    """All that a layer or a module is. Saved models hold it as JSON, so old ones must parse."""

    model_config = ConfigDict(frozen=True)

    names: tuple[str, ...]
    raw: dict[str, FeatureType]
    dtypes: dict[str, str]
    steps: _SavedSteps | None = None
    archive: str | None = None
    """In place of `steps`, as a preprocessing_fn needs: transform_fn/ as a zip file, in base64."""
    too_fine: tuple[str, ...] = ()
    """The raw features whose signal float32 would round away."""
    precision: Precision = "float64"

    @classmethod
    def of(
        cls, program: Program, names: Sequence[str], too_fine: Collection[str], precision: Precision
    ) -> Self:
        too_fine = [name for name in program.sources(names) if name in too_fine]
        computed = program.from_function(names)
        if precision == "float32" and computed:
            raise UsageError(
                f"Feature {computed[0]!r} is computed by preprocessing_fn, whose types are those "
                "of its graph. Leave out `dtype`."
            )
        if precision == "float32" and too_fine:
            raise too_fine_error(too_fine[0], 'Leave out `dtype`, or pass accept=["rounding"].')
        return cls(
            names=tuple(names),
            raw=program.raw,
            dtypes=program.dtypes,
            steps=None if computed else _SavedSteps.of(program, names),
            archive=_pack(str(cast(Graph, program).folder)) if computed else None,
            too_fine=tuple(too_fine),
            precision=precision,
        )


class Embedded:
    """It takes a dict of batches by feature, or the batch itself if it needs one feature.

    It gives one tensor if it was made for one name, and otherwise a dict.
    """

    def __init__(self, contents: str, *, inverse: bool) -> None:
        bundle = Bundle.model_validate_json(contents)
        self.names, self.precision, self._too_fine = bundle.names, bundle.precision, bundle.too_fine
        if bundle.steps:
            self.program = bundle.steps.program(bundle.raw, bundle.dtypes)
        else:
            self.program = graph = Graph(_unpack(bundle.archive), bundle.raw, bundle.dtypes)
            if graph.folder:
                weakref.finalize(graph, shutil.rmtree, graph.folder, True)
        self.inverse = Inverse(self.program, self.precision) if inverse else None
        self.takes = self.names if inverse else self.program.sources(self.names)
        # A feature that has no inverse fails now, and not in the model.
        self.gives = {
            name: self.inverse.result_type(name) if self.inverse else self.program.types[name]
            for name in self.names
        }

    def check_without_tensorflow(self, subject: str, remedy: str) -> None:
        if computed := self.program.from_function(self.names):
            raise UsageError(
                f"Feature {computed[0]!r} is computed by preprocessing_fn, which needs TensorFlow "
                f"and cannot run in {subject}. {remedy}"
            )
        taken = self.program.types if self.inverse else self.program.raw
        for name, kind in [*((name, taken[name]) for name in self.takes), *self.gives.items()]:
            if kind.is_text:
                raise UsageError(
                    f"Feature {name!r} is text, which {subject} cannot hold. Use `transform` and "
                    f"`inverse` for it, or look its ids up in `classes({name!r})`."
                )

    def __call__(self, inputs: Any) -> Any:
        given = self.by_name(inputs)
        self.check_precision(given)
        if inverse := self.inverse:
            return self.unwrap({name: inverse.of_tensor(name, v) for name, v in given.items()})
        return self.unwrap(self.program.apply_to_tensors(given, self.names, self.precision))

    def check_precision(self, given: Mapping[str, Any]) -> None:
        check_precision(self._too_fine, given, {} if self.inverse else self.program.raw, _REMEDY)

    def by_name(self, inputs: Any) -> dict[str, Any]:
        if not isinstance(inputs, Mapping) and len(self.takes) == 1:
            return {self.takes[0]: inputs}
        if not isinstance(inputs, Mapping) or not set(self.takes) <= set(inputs):
            found = list(inputs) if isinstance(inputs, Mapping) else type(inputs).__name__
            raise UsageError(
                f"These steps take a dict with the keys {list(self.takes)}, but got {found}."
            )
        return {name: inputs[name] for name in self.takes}

    def unwrap(self, outputs: dict[str, Any]) -> Any:
        return outputs[self.names[0]] if len(self.names) == 1 else outputs


def _savable(values: Any) -> Any:
    """An array of objects would be pickled."""
    return values.astype(str) if values.dtype == object else values


def _as_text(buffer: io.BytesIO) -> str:
    return base64.b64encode(buffer.getvalue()).decode()


def _from_text(text: str) -> io.BytesIO:
    return io.BytesIO(base64.b64decode(text))


def _pack(folder: str) -> str:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in sorted(Path(folder, TRANSFORM_FN).rglob("*")):
            archive.write(path, path.relative_to(folder))
    return _as_text(buffer)


def _unpack(archive: str | None) -> str | None:
    if archive is None:
        return None
    folder = tempfile.mkdtemp(prefix="arrayfeed-layer-")
    with zipfile.ZipFile(_from_text(archive)) as files:
        files.extractall(folder)
    return folder
