"""Moving and deleting many files, which is all that a commit does."""

from collections.abc import Callable, Sequence

from arrayfeed import storage

Errand = tuple[str, str | None]
"""A file, and where to move it. None means that it is to be deleted."""


def do_errands(errands: Sequence[Errand], check: Callable[[], None] = lambda: None) -> None:
    """They may be done again, and in a bucket in any order. `check` is called before each."""

    def do(errand: Errand) -> None:
        check()
        source, target = errand
        if target is None:
            storage.remove(source)
        else:
            _move_unless_moved(source, target)

    for _ in storage.each(do, errands, errands[0][0] if errands else ""):
        pass


def _move_unless_moved(source: str, target: str) -> None:
    try:
        storage.move(source, target)
    except FileNotFoundError:
        if not storage.stat(target):
            raise FileNotFoundError(f"{source} is gone before it could become {target}") from None
