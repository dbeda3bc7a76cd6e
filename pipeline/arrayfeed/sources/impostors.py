"""Files that are taken for data but are something else, and what to do about each."""

_OCTAVE = "In Octave, convert it: s = load('FILE'); save('-v7', 'NEW.mat', '-struct', 's')"
OCTAVE_HDF5 = f"is in Octave's own HDF5 layout, not a MAT-file. {_OCTAVE}"
TABLE_ADVICE = (
    "For labels in a table, give the feature `from: {table: FILE, key: ..., value: ...}`."
)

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
    (b"pk\x03\x04",): "is a zip archive of something other than NumPy arrays. Unpack it first.",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): (
        "is a Python pickle, not an array file. Load it in Python and save it with np.savez."
    ),
    (b"cdf\x01", b"cdf\x02", b"cdf\x05"): (
        "is classic NetCDF, which is not HDF5. Convert it: nccopy -k netCDF-4 FILE NEW.nc"
    ),
    (b"\x0e\x03\x13\x01",): "is HDF4, not HDF5. Convert it with `h4toh5`.",
    (b"\x00\x05\x16\x07",): "is a macOS resource fork, not data. Leave it out of `input`.",
    (
        b"matlab",
    ): "starts as a MAT-file but is damaged or truncated. Copy it again, or save it anew.",
}


def diagnose(head: bytes) -> str:
    """What a file is that no format recognises, as a sentence that goes on from its name."""
    if not head:
        return "is empty (0 bytes). Copy it again, or leave it out of `input`."
    start = head.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    for prefixes, problem in _BY_START.items():
        if start.startswith(prefixes):
            return problem
    if all(32 <= byte < 127 or byte in b"\t\r\n" for byte in start):
        return (
            "is plain text, not an array file. If it is a table of numbers, convert it in MATLAB: "
            "x = load('FILE', '-ascii'); save('NEW.mat', 'x'), or in Python with np.loadtxt and "
            f"np.save. {TABLE_ADVICE}"
        )
    return (
        f"is not a MATLAB, NumPy or HDF5 file, or is damaged: it starts with {head[:8]!r}. "
        "Copy it again, or leave it out of `input`."
    )
