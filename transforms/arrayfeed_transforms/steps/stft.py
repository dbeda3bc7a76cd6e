"""stft: the spectra of overlapping frames."""

from typing import Any, Literal

from arrayfeed.schema import FeatureType, Shape, Values
from arrayfeed_transforms.lazy import Tensor, np, tf
from arrayfeed_transforms.steps import operands
from arrayfeed_transforms.steps.dense import AxisStep, Length
from arrayfeed_transforms.steps.operands import Operand, fourier, length_of, move_axes
from arrayfeed_transforms.steps.roles import Role, Roles

_COSINES = {
    "hann": (0.5, 0.5),
    "hamming": (0.54, 0.46),
    "blackman": (0.42, 0.5, 0.08),
    "boxcar": (1,),
}
"""The weights of each window's terms, whose signs alternate."""
_LEAST_WEIGHT = 1e-10
"""A place whose squared weights add up to less is lost, as in SciPy's istft."""


class Stft(AxisStep):
    """Spectra of whole frames under a periodic window. The axis becomes frames and frequencies."""

    name = "stft"
    example = "stft: {axis: 0, size: 400, hop: 160}"

    size: Length
    hop: Length | None = None
    window: Literal["hann", "hamming", "blackman", "boxcar"] = "hann"

    @property
    def _hop(self) -> int:
        return self.hop or max(1, self.size // 2)

    @property
    def _weights(self) -> Values:
        angles = 2 * np.pi * np.arange(self.size) / self.size
        terms = enumerate(_COSINES[self.window if self.size > 1 else "boxcar"])
        return np.asarray(sum((-1) ** n * weight * np.cos(n * angles) for n, weight in terms))

    @property
    def shortest(self) -> int:
        return self.size

    def too_short(self, length: object) -> str:
        return f"has frames of {self.size:,} values, but the axis has only {length}"

    def length_after(self, length: Any) -> Any:
        return (length - self.size) // self._hop + 1

    def lengths_after(self, lengths: list[Any], is_complex: bool) -> list[Any]:
        """A complex signal has negative frequencies too."""
        changed, after = super().lengths_after(lengths, is_complex), self._after(lengths)
        return [*changed[:after], self.size if is_complex else self.size // 2 + 1, *changed[after:]]

    def _after(self, lengths: Any) -> int:
        return len(lengths) + self.along(tuple(lengths)) + 1

    def stretch(self, given: FeatureType) -> float:
        return 1 / self._hop if given.shape[self.along(given.shape)] is None else 1

    def gives_complex(self, takes_complex: bool) -> bool:
        return True

    def compute(self, values: Tensor, shape: Shape) -> Tensor:
        axis = self.along(shape)
        frames = tf.signal.frame(move_axes(values, [axis], [-1]), self.size, self._hop)
        spectra = fourier("fft" if values.dtype.is_complex else "rfft", frames * self._weights)
        return move_axes(spectra, [-2, -1], [axis - 1, axis])

    def carry_missing(self, missing: Values) -> Values:
        """With a length of 1 for the frequencies, of which complex signals have more."""
        axis = self.along(missing.shape[1:])
        frames = np.lib.stride_tricks.sliding_window_view(
            np.moveaxis(missing, axis, -1), self.size, -1
        )
        spread = np.asarray(frames[..., :: self._hop, :].any(-1, keepdims=True))
        return np.moveaxis(spread, [-2, -1], [axis - 1, axis])

    def carry_roles(self, roles: Roles, given: FeatureType, result: FeatureType) -> Roles:
        after = self._after(roles)
        frames = Role("frames", is_window=roles[after - 1].is_window)
        frequencies = Role("frequencies", None if given.is_complex else self.size)
        return (*roles[: after - 1], frames, frequencies, *roles[after:])

    def obstacle(self, given: FeatureType) -> str | None:
        squares = np.pad(self._weights**2, (0, -self.size % self._hop))
        if squares.reshape(-1, self._hop).sum(axis=0).min() > _LEAST_WEIGHT:
            return None
        cause = (
            "skips values"
            if self._hop > self.size
            else f"gives some values no weight under the {self.window} window"
        )
        return (
            f"{cause}, with frames of {self.size:,} that start {self._hop:,} apart, so it has no "
            f"inverse. Make `hop` at most {max(1, self.size // 2):,}"
        )

    def undo(self, values: Operand, given: FeatureType) -> Operand:
        """The signal whose frames are nearest to these, with zeros where no frame has weight."""
        axis, weights = self.along(given.shape), self._weights
        spectra = move_axes(values, [axis - 1, axis], [-2, -1])
        frames = (
            fourier("ifft", spectra) if given.is_complex else fourier("irfft", spectra, self.size)
        )
        signal = operands.overlap_add(frames * weights, self._hop)
        squares = operands.repeated(weights**2, length_of(frames, -2), like=frames)
        total, xp = operands.overlap_add(squares, self._hop), operands.library(signal)
        factors = operands.widened(total > _LEAST_WEIGHT) / xp.maximum(total, _LEAST_WEIGHT)
        signal *= operands.to_complex(factors) if given.is_complex else factors
        if length := given.shape[axis]:
            signal = operands.pad_end(signal, (length - self.size) % self._hop)
        return move_axes(signal, [-1], [axis])
