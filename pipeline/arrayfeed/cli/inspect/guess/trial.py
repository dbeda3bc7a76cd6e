"""Checking a drafted config as a run would, on the metadata of a few files."""

from collections.abc import Collection

from arrayfeed.cli.inspect.guess.draft import Draft
from arrayfeed.config.load import load_config
from arrayfeed.errors import UsageError
from arrayfeed.inputs.file_sets import FileSet, list_file_sets
from arrayfeed.inputs.survey import survey

FILES_IN_EACH_SPLIT = 2
_LEFT_TO_THE_RUN = ("units", "axes", "coordinates", "packing", "same")
"""Files that disagree do not make a guess wrong, and the run tells what to do about them."""


def try_draft(draft: Draft, *, opened: Collection[str], thorough: bool) -> set[str]:
    """The paths of the files that it reads. A draft that would not run raises a UsageError.

    Unless `thorough`, no file is opened. `opened` are files that are known to be readable.
    """
    config = load_config(draft.plain(), accept=_LEFT_TO_THE_RUN)
    file_sets = list_file_sets(config)
    by_split: dict[str | None, list[FileSet]] = {}
    for own in sorted(file_sets, key=lambda own: own.files[0].path not in opened):
        by_split.setdefault(own.split, []).append(own)
    if thorough:
        some = [own for alike in by_split.values() for own in alike[:FILES_IN_EACH_SPLIT]]
        catalog = survey(config, some, trial=True)
        catalog.first_types()
        for infos in catalog.infos:
            for info, reference in zip(infos, catalog.references, strict=False):
                if info.type:
                    reference.check(info.type, info.label)
        if {own.split for own, n in zip(some, catalog.counts, strict=True) if n} != by_split.keys():
            raise UsageError("One of the splits would have no sample.")
    return {file.path for own in file_sets for file in own.files}
