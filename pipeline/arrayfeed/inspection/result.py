"""What `inspect` gives. Nobody has checked the files, so a child process reads them."""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

from arrayfeed.config.locations import absolute
from arrayfeed.job import child
from arrayfeed.job.supervisor import Setup

if TYPE_CHECKING:
    from arrayfeed.inspection.config import Suggestion

_Result = TypeVar("_Result")


class Inspection:
    """What some files hold, and a config for them. Each is worked out when it is first used."""

    def __init__(self, paths: Sequence[str], *, debug: bool = False) -> None:
        self._paths, self._debug = list(paths), debug
        self._patterns = list(map(absolute, paths))

    @cached_property
    def tree(self) -> str:
        """The arrays in the files, each with its `path`."""
        return self._apart(partial(_describe, self._paths))

    @property
    def config(self) -> dict[str, Any]:
        """A first config, as `arrayfeed.run` takes it."""
        return copy.deepcopy(self._suggestion.config)

    @property
    def yaml(self) -> str:
        """The same config, with a comment on each guess."""
        return self._suggestion.yaml

    @property
    def notes(self) -> list[str]:
        """What the config leaves out, and any other reading that is about as likely."""
        return list(self._suggestion.notes)

    def __repr__(self) -> str:
        return self.tree

    @cached_property
    def _suggestion(self) -> "Suggestion":
        return self._apart(partial(_suggest, self._patterns))

    def _apart(self, function: Callable[..., _Result]) -> _Result:
        with child.started(Setup(), debug=self._debug) as driver:
            return driver.call(function, lambda event: None)


def _describe(paths: list[str], **_: object) -> str:
    from arrayfeed.inspection.tree import describe

    return describe(paths)


def _suggest(patterns: list[str], **_: object) -> "Suggestion":
    from arrayfeed.inspection.config import suggest_config

    return suggest_config(patterns)
