"""What the names of files, variables and dimensions tend to mean."""

import re

from arrayfeed.config.base import SPLIT_PLACEHOLDER


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


LABEL = _set(
    "y ys lab lbl lbls target targets class classes cls gnd gt truth groundtruth category mask "
    "masks seg segmentation stimulus restimulus output outputs response score scores annotation "
    "annotations condition diagnosis rating ratings stage outcome activity gesture species "
    "action actions act acts"
)
CHANNELS = _set("ch chan chans channel channels chanlocs clab electrode electrodes")
SIDE = CHANNELS | _set(
    "names band bands wavelength wavelengths freq freqs frequency frequencies vocab vocabulary "
    "wordlist words genes var varm features mean std mu sigma scale offset gain"
)
"""A vector with such a name describes the values within a sample, and not the samples."""
PAIR = _set("clean noisy hr lr input inputs")
"""With those of `LABEL`, these tell the two sides of paired files apart."""
SIGNAL = _set(
    "eeg emg ecg ekg meg eog ppg lfp cnt signal signals sig time acc accel gyro vib vibration "
    "audio wave waveform val series timeseries trace voltage current"
)
RATE = _set("fs sr srate sfreq rate samplerate samplingrate sampling")
SAME_ATTRIBUTES = sorted(
    _set("fs Fs sfreq srate sample_rate sampling_rate sampling_frequency ch_names channel_names")
)
CLOCK = _set("time times timestamp timestamps")
TIME = CLOCK | _set("t tt date dates day days month year step frame frames")
EVENT = _set("pos position latency onset onsets trial trials event events marker markers trigger")
RECORDING = _set(
    "episode episodes ep trajectory traj recording session trial run sequence seq repetition"
)
_FILLERS = _set("id ids idx index no number sample hz vector vectors s ms sec")
SAMPLE_AXIS = TIME | _set(
    "n sample samples obs observation record index example case trial epoch event profile prof cell"
)
BOUNDS = _set("bnds bounds")
SPACE_AXIS = _set("x y lat lon latitude longitude rlat rlon nx ny xc yc south west row col")
INNER_AXIS = SPACE_AXIS | _set("z level lev plev depth height band channel feature wavelength var")


def words_in(name: str) -> list[str]:
    """In lower case, without numbers and the names of splits: `trainLabels2` has `labels`."""
    name = re.sub("(?i)train(ing)?|test(ing)?", " ", name.replace(SPLIT_PLACEHOLDER, " "))
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def says(name: str, known: frozenset[str]) -> bool:
    return not known.isdisjoint(words_in(name))


def says_only(name: str, known: frozenset[str], *also: str) -> bool:
    """`episode_index` names a recording, but `trial_type` does not, nor `heart_rate` a rate."""
    return says(name, known) and {*words_in(name)} <= {*known, *_FILLERS, *also}


def names_a_label(name: str) -> bool:
    """`Y_len` and `class_names` are about a label, but are none."""
    words = words_in(name)
    is_about = words[-1:] and words[-1] in SIDE | {"len", "length", "list"}
    return not is_about and any(word in LABEL or "label" in word for word in words)
