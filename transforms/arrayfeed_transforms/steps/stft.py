"""stft: the spectra of overlapping frames."""

from typing import Any, Literal

from arrayfeed.schema import FeatureType, Shape, Values
from arrayfeed_transforms.arrays.libraries import Operand, constant, length_of, namespace, zeros
from arrayfeed_transforms.arrays.operands import (
    fourier,
    frames,
    maximum,
    move_axes,
    overlap_add,
    pad,
    where,
)
from arrayfeed_transforms.lazy import np
from arrayfeed_transforms.steps.base import Constants, Length, StepError
from arrayfeed_transforms.steps.roles import Role, Roles
from arrayfeed_transforms.steps.signal import AxisStep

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
    """A spectrogram: `np.fft.rfft` of each frame. The axis becomes frames, and then frequencies.

    There are `(length - size) // hop + 1` whole frames, with no padding or centring. Complex input
    gives all `size` frequencies, in the order of `np.fft.fft`. It can be undone if the frames
    overlap enough.
    """

    name = "stft"
    examples = ("stft: {axis: 0, size: 400, hop: 160}",)

    size: Length
    """The length of a frame."""
    hop: Length | None = None
    """Places from one frame's start to the next. Default: half of `size`."""
    window: Literal["hann", "hamming", "blackman", "boxcar"] = "hann"
    """The periodic taper of each frame."""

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

    def length_after(self, length: int) -> int:
        return (length - self.size) // self._hop + 1

    def shape_after(self, given: FeatureType) -> Shape:
        """A complex signal has negative frequencies too."""
        shape, after = super().shape_after(given), self._after(given.shape)
        frequencies = self.size if given.is_complex else self.size // 2 + 1
        return (*shape[:after], frequencies, *shape[after:])

    def _after(self, lengths: Any) -> int:
        return len(lengths) + self.along(tuple(lengths)) + 1

    def stretch(self, given: FeatureType) -> float:
        return 1 / self._hop if given.shape[self.along(given.shape)] is None else 1

    def gives_complex(self, given: FeatureType) -> bool:
        return True

    def forward(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        axis = self.along(given.shape)
        framed = frames(move_axes(values, [axis], [-1]), self.size, self._hop)
        weighted = framed * constant(self._weights, framed)
        spectra = fourier("fft" if given.is_complex else "rfft", weighted)
        return move_axes(spectra, [-2, -1], [axis - 1, axis])

    def carry_roles(self, roles: Roles, given: FeatureType, result: FeatureType) -> Roles:
        after = self._after(roles)
        frames = Role("frames", is_window=roles[after - 1].is_window)
        frequencies = Role("frequencies", None if given.is_complex else self.size)
        return (*roles[: after - 1], frames, frequencies, *roles[after:])

    def _check_overlap(self) -> None:
        squares = np.pad(self._weights**2, (0, -self.size % self._hop))
        if squares.reshape(-1, self._hop).sum(axis=0).min() > _LEAST_WEIGHT:
            return
        cause = (
            "skips values"
            if self._hop > self.size
            else f"gives some values no weight under the {self.window} window"
        )
        raise StepError(
            f"{cause}, with frames of {self.size:,} that start {self._hop:,} apart, so it has no "
            f"inverse. Make `hop` at most {max(1, self.size // 2):,}"
        )

    def inverse(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        """The signal whose frames are nearest to these, with zeros where no frame has weight."""
        self._check_overlap()
        axis = self.along(given.shape)
        spectra = move_axes(values, [axis - 1, axis], [-2, -1])
        framed = (
            fourier("ifft", spectra) if given.is_complex else fourier("irfft", spectra, self.size)
        )
        signal = overlap_add(framed * constant(self._weights, framed), self._hop)
        squares = constant(self._weights**2, namespace(values).real(values))
        total = overlap_add(squares + zeros([length_of(framed, -2), 1], squares), self._hop)
        factors = where(total > _LEAST_WEIGHT, 1 / maximum(total, _LEAST_WEIGHT), 0)
        signal = signal * constant(factors, signal)
        if length := given.shape[axis]:
            signal = pad(signal, -1, 0, (length - self.size) % self._hop)
        return move_axes(signal, [-1], [axis])
