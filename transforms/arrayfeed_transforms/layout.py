"""What the exported graph says about itself, so that its folder is all a reader needs."""

from pydantic import BaseModel, ConfigDict

from arrayfeed.schema import FeatureType
from arrayfeed_transforms.recipe import FeatureRecipe, StepId

LAYOUT_NODE = "arrayfeed_layout"
"""The string constant in the graph that holds the GraphLayout as JSON."""


class _LayoutModel(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Port(_LayoutModel):
    """The names of a TensorBatch's tensors."""

    values: str
    sizes: str | None

    @property
    def names(self) -> tuple[str, ...]:
        return (self.values, self.sizes) if self.sizes else (self.values,)


class Output(_LayoutModel):
    type: FeatureType
    """Before `dtype`."""
    feature: str | None
    """The feature whose steps, if it has any, give this; None if preprocessing_fn computes it."""
    port: Port | None
    """None for raw values, which need no graph."""


class StepNodes(_LayoutModel):
    place: StepId
    constants: dict[str, str]
    refusal: tuple[str, str] | None
    """Two vectors of length 0 or 1: the first row that the step refused, and the value."""


class GraphLayout(_LayoutModel):
    features: dict[str, FeatureRecipe]
    inputs: dict[str, Port]
    outputs: dict[str, Output]
    steps: tuple[StepNodes, ...]
