"""What `predict` knows of `y`: how its steps are undone, and where its values lie in a window."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from arrayfeed.config.feature import Feature, Take
from arrayfeed.config.window import Window
from arrayfeed.dataset.read.contents import Contents
from arrayfeed.errors import UsageError
from arrayfeed.job.canvas import Footprint
from arrayfeed.schema import FeatureType, Shape, Values, format_shape, shape_fits
from arrayfeed_transforms.recipe import Link
from arrayfeed_transforms.steps.labels import Argmax, OneHot, Threshold, Vocabulary

_AS_THEY_ARE = "inverse=False leaves the answers as they are."


@dataclass(frozen=True, kw_only=True)
class Target:
    contents: Contents
    name: str
    chain: list[Link]
    """The steps to undo."""
    lost: list[Link]
    """Those before them, up to one that makes classes of measurements. The class is the answer."""
    answers: FeatureType
    """What the function is to give for a sample."""

    @classmethod
    def of(cls, contents: Contents, name: str, *, inverse: bool) -> Self:
        manifest, chain = contents.manifest, list[Link]()
        if inverse and manifest.has_graph:
            if (feature := contents.program.outputs[name].feature) is None:
                raise UsageError(
                    f"Feature {name!r} is computed by preprocessing_fn, which has no inverse. "
                    f"{_AS_THEY_ARE}"
                )
            chain = contents.program.recipe.chain(feature)
        ends = (link.id[1] + 1 for link in chain if isinstance(link.step, Threshold | Argmax))
        first = max(ends, default=0)
        answers = manifest.transformed[name]
        answers = answers if inverse else manifest.raw.get(name, answers)
        target = cls(
            contents=contents, name=name, chain=chain[first:], lost=chain[:first], answers=answers
        )
        try:
            target.undo(np.zeros((0, *(1 if n is None else n for n in answers.shape))))
        except UsageError as error:
            raise UsageError(f"{error} {_AS_THEY_ARE}") from None
        return target

    def checked(self, answers: Values) -> Values:
        """In the feature's shape, with scores for its classes, if there are any, on a last axis."""
        found, wanted = answers.shape[1:], self.answers.shape
        if shape_fits(found, wanted):
            return answers
        if None not in wanted and [n for n in found if n != 1] == [n for n in wanted if n != 1]:
            return answers.reshape(len(answers), *(n or 0 for n in wanted))
        gave = f"The function gave {format_shape(found)} for each sample"
        classes = self._classes()
        if classes or not self.chain:
            are_last = shape_fits(found, (*wanted, classes))
            are_first = bool(wanted) and shape_fits(found, (classes, *wanted))  # As in PyTorch.
            if are_last and are_first:
                raise UsageError(
                    f"{gave}, so the scores for the classes of {self.name!r} may be on the first "
                    "axis or on the last. Let it give their argmax."
                )
            if are_last or are_first:
                return answers if are_last else np.moveaxis(answers, 1, -1)
        with_classes = f" with {classes:,} classes" if classes else ""
        raise UsageError(
            f"{gave}, and feature {self.name!r} is {format_shape(wanted)}{with_classes}. Reshape "
            "its result or, for answers as they are, leave out `y`."
        )

    def _classes(self) -> int | None:
        """How many there are, if the feature has a vocabulary's ids."""
        if self.chain and isinstance(self.chain[-1].step, Vocabulary):
            return len(self.contents.program.constants[self.chain[-1].id]["values"])
        return None

    def first_without_class(self, answers: Values) -> int | None:
        """The first row in which a label is to follow from NaN."""
        if answers.dtype.kind == "f" and any(link.step.units == "none" for link in self.chain):
            has_nan = np.isnan(answers).reshape(len(answers), -1).any(axis=1)
            return int(has_nan.argmax()) if has_nan.any() else None
        return None

    def undo(self, answers: Values) -> Values:
        return self.finish(self.for_averaging(answers), answers)

    def _late_steps(self, answers: Values) -> list[Link]:
        """Those that turn scores into classes, if they can wait until overlaps are averaged."""
        is_scores = answers.ndim > 1 + len(self.answers.shape)
        last = self.chain if is_scores else []
        for position, link in enumerate(self.chain):
            last = self.chain[: position + 1] if isinstance(link.step, OneHot) else last
        is_alike = (
            link.step.is_pointwise
            and not (link.step.only_moves or link.step.axes_in(link.given.shape))
            for link in last
        )
        return last if all(is_alike) else []

    def for_averaging(self, answers: Values) -> Values:
        late = self._late_steps(answers)
        return self._undone(self.chain[len(late) :], answers, answers)

    def finish(self, averaged: Values, example: Values) -> Values:
        """The rest of the undoing, for values that `for_averaging` made of answers like these."""
        return self._undone(self._late_steps(example), averaged, example)

    def _undone(self, links: list[Link], values: Values, example: Values) -> Values:
        if not links:
            return values
        if links[-1] is self.chain[-1] and example.ndim > 1 + len(self.answers.shape):
            values = OneHot().inverse(values, {}, links[-1].result)
        return np.asarray(self.contents.inverse.undo(links, values))

    def are_classes(self, values: Values, example: Values) -> bool:
        """Whether these values from `for_averaging` are labels, between which nothing lies."""
        undone = self.chain[len(self._late_steps(example)) :]
        is_float = self.answers.dtype.startswith(("float", "complex"))
        has_labels = any(link.step.units == "none" for link in undone)
        return has_labels or values.dtype == object or (values.dtype.kind in "biu" and not is_float)

    def footprint(self) -> tuple[Footprint, Shape] | None:
        """With the shape of the undone samples. None unless those are boxes of a window."""
        manifest = self.contents.manifest
        if self.name not in manifest.places or any(
            link.step.only_moves or not link.step.is_pointwise for link in self.lost
        ):
            return None
        shape, config = manifest.raw[self.name].shape, manifest.feature_config(self.name)
        if self.lost and self.lost[-1].result.shape != shape:
            if self.lost[-1].result.shape != shape[:-1] or config.keys() & {"transpose", "shape"}:
                return None
            last_axis = Take(axis=-1, index=0).model_dump()  # As `argmax` removes it.
            shape, config = shape[:-1], config | {"take": [*config.get("take", ()), last_axis]}
        return footprint_of(self.contents, self.name, config), shape


def footprint_of(contents: Contents, name: str, config: dict[str, Any]) -> Footprint:
    """For a windowed feature with this `config`."""
    manifest, kept = contents.manifest, ("path", "take", "transpose", "shape", "order")
    feature = Feature.model_validate({key: config[key] for key in kept if key in config})
    axes = config.get("sample_axis", manifest.config.get("sample_axis"))
    window = Window.model_validate(manifest.config["window"])
    return Footprint.of(feature, window, axes, manifest.places[name])
