"""Import this module before `keras.saving.load_model`, if the model holds a `Dataset.layer`."""

from arrayfeed_transforms.apply.layer import InverseLayer, TransformLayer

__all__ = ["InverseLayer", "TransformLayer"]
