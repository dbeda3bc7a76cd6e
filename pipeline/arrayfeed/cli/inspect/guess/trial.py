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
    for file_set in sorted(file_sets, key=lambda file_set: file_set.files[0].path not in opened):
        by_split.setdefault(file_set.split, []).append(file_set)
    if thorough:
        some = [file_set for alike in by_split.values() for file_set in alike[:FILES_IN_EACH_SPLIT]]
        catalog = survey(config, some, trial=True)
        catalog.first_types()
        for infos in catalog.infos:
            for info, reference in zip(infos, catalog.references, strict=False):
                if info.type:
                    reference.check(info.type, info.label)
        if {
            file_set.split for file_set, n in zip(some, catalog.counts, strict=True) if n
        } != by_split.keys():
            raise UsageError("One of the splits would have no sample.")
    return {file.path for file_set in file_sets for file in file_set.files}
