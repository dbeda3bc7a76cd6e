"""Every step and its options."""

from collections.abc import Iterator

from arrayfeed_transforms.steps import STEPS
from arrayfeed_transforms.steps.base import FittedStep, Step
from manual.reference.markdown import fenced, field_row, table
from manual.reference.source import about

_INTRODUCTION = """\
# Steps

```yaml
steps:
  - log1p                            # a name
  - divide: 255                      # a name and a value
  - standardize: {per: {axis: -1}}   # a name and options
```

[Scaling and other steps](../guides/steps.md) and [Spectra and filters](../guides/signals.md) show
them in use. Axes are the sample's own, from 0 or negative. A step that *can be fitted* learns from
the training split, unless its options leave nothing to learn. A step that *can be undone* lets
[`inverse`](../guides/fitted-steps.md) take a model's answers back to raw units.
Where that holds only for some of its forms, such as `complex: real_imag`, its section says so."""


def blocks() -> Iterator[str]:
    yield _INTRODUCTION
    yield table(["Step", "Can be fitted", "Can be undone"], map(_overview, STEPS))
    for step in STEPS:
        examples = "\n".join(f"- {example}" for example in step.examples)
        yield from (f"## {step.name}", fenced("yaml", examples), about(step))
        has_options = step.model_fields.keys() - {step.shorthand}
        options = step.model_fields if has_options else ()
        yield table(["Option", "Meaning"], (field_row(step, name) for name in options))


def _overview(step: type[Step]) -> list[str]:
    abilities = issubclass(step, FittedStep), step.inverse is not Step.inverse
    return [f"[`{step.name}`](#{step.name})", *("yes" * ability for ability in abilities)]
