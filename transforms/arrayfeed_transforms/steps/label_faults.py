"""The slips in typed labels that would each become a class of their own."""

import unicodedata
from collections.abc import Iterable, Iterator

_MARKERS = {"n/a", "n.a.", "#n/a", "nan", "null", "?", "<na>", "<undefined>", "<missing>"}
_CASED_MARKERS = {"NA", "NaT"}
"""In another case, these are an element, a syllable or a name."""


def label_faults(labels: Iterable[str]) -> Iterator[str]:
    """Each as the object of a sentence."""
    spellings: dict[str, str] = {}
    for label in labels:
        letters = "".join(unicodedata.normalize("NFKC", label).split())
        if not letters:
            yield f"the empty label {label!r}"
        elif letters.casefold() in _MARKERS or letters in _CASED_MARKERS:
            yield f"{label!r}, which marks a missing value"
        elif (other := spellings.setdefault(letters.casefold(), label)) != label:
            yield f"{other!r} and {label!r}, which differ only in case or spaces"
