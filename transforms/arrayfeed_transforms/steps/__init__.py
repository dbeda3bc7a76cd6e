"""The steps. A new one is a subclass of Step in this folder, and a line in STEPS."""

from arrayfeed_transforms.steps import arithmetic, labels, logarithms, missing, pad, parts, scaling
from arrayfeed_transforms.steps.base import Step

STEPS: tuple[type[Step], ...] = (
    parts.Complex,
    arithmetic.Scale,
    arithmetic.Divide,
    arithmetic.Offset,
    arithmetic.Clip,
    logarithms.Log,
    logarithms.Log1p,
    logarithms.SignedLog1p,
    logarithms.Decibels,
    scaling.Standardize,
    scaling.MinMax,
    missing.FillMissing,
    pad.PadOrCrop,
    labels.Vocabulary,
    labels.OneHot,
    labels.Argmax,
)
