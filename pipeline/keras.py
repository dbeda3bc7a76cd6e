"""Import this module before `keras.saving.load_model`, if the model holds a `Dataset.layer`."""

from arrayfeed.graph.layer import TransformLayer

__all__ = ["TransformLayer"]
