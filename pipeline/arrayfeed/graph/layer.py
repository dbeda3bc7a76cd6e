"""Keras models that were saved with arrayfeed 0.1.0 name this module as their layer's."""

from arrayfeed.keras import TransformLayer

__all__ = ["TransformLayer"]
