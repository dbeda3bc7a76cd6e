"""The PyTorch module that `Dataset.module` makes. Saved models name this file and its class."""

from collections.abc import Mapping
from typing import Any

import torch

from arrayfeed.errors import UsageError
from arrayfeed_transforms.apply.arguments import stays_tensor
from arrayfeed_transforms.apply.embedded import Embedded

__all__ = ["Steps"]


class Steps(torch.nn.Module):
    """A dataset's fitted steps, or their inverse. They run on the device of their input.

    The constants are no buffers, which `half()` would round.
    """

    def __init__(self, contents: str, *, inverse: bool) -> None:
        super().__init__()
        self._contents, self._is_inverse = contents, inverse
        self._steps = Embedded(contents, inverse=inverse)
        self._steps.check_without_tensorflow("PyTorch", "Call `transform` before the model.")
        # `to(dtype)` changes this, so that the results suit the layers that follow.
        self.register_buffer("_float", torch.empty(0, dtype=torch.float32), persistent=False)

    def forward(self, inputs: Any) -> Any:
        for name, value in self._steps.by_name(inputs).items():
            if not stays_tensor(value):
                raise UsageError(
                    f"Feature {name!r} takes a tensor, but got {type(value).__name__}. Pass "
                    "`torch.as_tensor(batch)`, or call `transform` or `inverse`."
                )
        return self._typed(self._steps(inputs))

    def _typed(self, result: Any) -> Any:
        if isinstance(result, Mapping):
            return {name: self._typed(values) for name, values in result.items()}
        if isinstance(result, list):
            return list(map(self._typed, result))
        is_narrowed = result.dtype == torch.float32 and not self._is_inverse
        return result.to(self._float.dtype) if is_narrowed else result

    def extra_repr(self) -> str:
        return ", ".join(map(repr, self._steps.names)) + (
            ", inverse=True" if self._is_inverse else ""
        )

    def __getstate__(self) -> dict[str, Any]:
        """The steps are saved as their JSON, which names no internal class."""
        return {key: value for key, value in super().__getstate__().items() if key != "_steps"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._steps = Embedded(self._contents, inverse=self._is_inverse)
