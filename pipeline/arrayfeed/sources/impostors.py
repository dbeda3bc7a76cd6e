"""Files that are taken for data but are something else, and what to do about each."""

NAMES = "MATLAB, NumPy, HDF5, NetCDF, Zarr or saved tf.data"
READER_ADVICE = "Give the config a `reader` that loads it"
EEGLAB_SIGNAL = (
    "holds the signal of an EEGLAB .set file, as bare numbers. "
    f"{READER_ADVICE} by way of the .set file, as with mne.io.read_raw_eeglab."
)
UNCLEAR_HEADER = (
    "starts with a lone 0, which may be a value or the header that pandas writes. Add "
    "`header: false` to the config if it is a value, and `header: true` if it is not."
)
_OCTAVE = "In Octave, convert it: s = load('FILE'); save('-v7', 'NEW.mat', '-struct', 's')"
OCTAVE_HDF5 = f"is in Octave's own HDF5 layout, not a MAT-file. {_OCTAVE}"

_PICKLES = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
_BY_START = {
    (b"version https://git-lfs",): (
        "is a Git LFS pointer, not the data itself. Run `git lfs pull` in its repository."
    ),
    (b"/annex/objects/",): "is a git-annex pointer, not the data itself. Run `git annex get`.",
    (b"<!doctype html", b"<html", b"<head", b"<!--"): (
        "is an HTML page, not data: a download probably saved a login or preview page. "
        "Download it again from the link to the raw file."
    ),
    (b"<?xml",): "is an XML page, not data: probably a server's error. Download it again.",
    (b"# created by octave", b"# name:"): f"is in Octave's text format, not a MAT-file. {_OCTAVE}",
    (b"octave-1-",): f"is in Octave's binary format, not a MAT-file. {_OCTAVE}",
    (b"\x1f\x8b",): "is compressed with gzip. Unpack it first, with `gunzip`.",
    (b"pk\x03\x04",): (
        "is a zip archive of something other than NumPy arrays or one Zarr store, or is cut short. "
        f"Unpack it first. {READER_ADVICE} if it is another library's, such as PyTorch's."
    ),
    _PICKLES: (f"is a Python pickle, which can run code. {READER_ADVICE}, if you trust it."),
    (b"\xffbiosemi",): f"is a BDF recording. {READER_ADVICE}, as with pyedflib or MNE.",
    (
        b"flac\0",
        b"flac\x80",
        b"oggs\0",
        b"id3\x02",
        b"id3\x03",
        b"id3\x04",
    ): f"is compressed audio. {READER_ADVICE}, as with soundfile.",
    (
        b"\x89png",
        b"\xff\xd8\xff",
        b"ii*\0",
        b"mm\0*",
    ): f"is an image. {READER_ADVICE}, as with Pillow.",
    (b"\x0e\x03\x13\x01",): "is HDF4, not HDF5. Convert it with `h4toh5`.",
    (b"\x00\x05\x16\x07",): "is a macOS resource fork, not data. Leave it out of `input`.",
    (
        b"matlab 5.0",
        b"matlab 7.3",
    ): "starts as a MAT-file but is damaged or truncated. Copy it again, or save it anew.",
}


_BY_EXTENSION = {
    (".fdt",): EEGLAB_SIGNAL,
    (".pkl", ".pickle", ".joblib"): _BY_START[_PICKLES],
}


def by_start(head: bytes) -> str | None:
    """What a file is whose first bytes are those of something else."""
    start = head.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    return next((what for marks, what in _BY_START.items() if start.startswith(marks)), None)


def diagnose(path: str, head: bytes) -> str:
    """What a file is that no format recognises, as a sentence that goes on from its name."""
    if not head:
        return "is empty (0 bytes). Copy it again, or leave it out of `input`."
    if head.startswith((b"RIFF", b"RIFX", b"RF64")) and head[8:12] == b"WAVE":
        return f"is WAV audio. {READER_ADVICE}, as with scipy.io.wavfile."
    if head.startswith(b"0       ") and head[184:192].strip().isdigit():
        return f"is an EDF recording. {READER_ADVICE}, as with pyedflib or MNE."
    if problem := by_start(head):
        return problem
    for extensions, problem in _BY_EXTENSION.items():
        if path.lower().endswith(extensions):
            return problem
    if all(byte >= 32 or byte in b"\t\r\n" for byte in head):
        return "is plain text, not an array file. If it is a table, add .csv or .txt to its name."
    return (
        f"is not a {NAMES} file, or is damaged: it starts with {head[:8]!r}. Copy it again, or "
        f"leave it out of `input`. {READER_ADVICE} if it is of another format."
    )
