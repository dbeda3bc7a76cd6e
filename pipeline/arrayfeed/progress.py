"""What a run tells whoever watches it, shown as bars on a terminal and as plain lines elsewhere."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from arrayfeed.text import printable

if TYPE_CHECKING:
    import rich.progress


@dataclass(frozen=True, slots=True)
class Progress:
    """A stage has begun, advanced or ended. With a `total` of 0, there is nothing to count."""

    title: str
    done: int = 0
    total: int = 0
    unit: str = "samples"
    ended: bool = False


@dataclass(frozen=True, slots=True)
class Note:
    text: str


@dataclass(frozen=True, slots=True)
class PendingWarning:
    """What the user must be told if the run ends now, even a quiet one. It replaces the last."""

    text: str


Event: TypeAlias = Progress | Note | PendingWarning
Emit: TypeAlias = Callable[[Event], None]


_LINE_SECONDS = 60
"""How often a long stage adds a line to a log."""


@contextmanager
def repeating(action: Callable[[], object], seconds: float) -> Iterator[None]:
    """Meanwhile, a thread calls `action` at this interval, also after a call has failed."""
    over = threading.Event()

    def repeat() -> None:
        while not over.wait(seconds):
            with suppress(OSError):
                action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


@contextmanager
def disclosing(emit: Emit) -> Iterator[Emit]:
    """Passes events on. An exception gets the liability that stands by then as a note."""
    standing = [""]

    def remember(event: Event) -> None:
        if isinstance(event, PendingWarning):
            standing[0] = event.text
        emit(event)

    try:
        yield remember
    except BaseException as error:
        if standing[0]:
            error.add_note(standing[0])
        raise


@contextmanager
def display(quiet: bool) -> Iterator[Emit]:
    if quiet:
        yield lambda event: None
    elif sys.stderr.isatty():
        with _bars() as bars:
            yield _TerminalDisplay(bars)
    else:
        yield _LogDisplay()


class _Clock:
    """A stage's rate and time left. Work that was taken over from an earlier run has no rate."""

    def __init__(self, first: Progress) -> None:
        self.start, self._done_before = time.monotonic(), first.done

    def counts(self, now: Progress) -> str:
        if not now.total:
            return ""
        unit = now.unit if now.total != 1 else now.unit.removesuffix("s")
        return f"{now.total:,} {unit}" if now.ended else f"{now.done:,}/{now.total:,} {unit}"

    def pace(self, now: Progress) -> str:
        seconds = time.monotonic() - self.start
        rate = (now.done - self._done_before) / max(seconds, 1e-3)
        parts = [f"{rate:,.{0 if rate >= 10 else 1}f}/s"] if rate and seconds > 0.2 else []
        if now.ended or not rate:
            return ", ".join([*parts, _duration(seconds)])
        return ", ".join([*parts, f"{_duration((now.total - now.done) / rate)} left"])


def _duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, whole = divmod(round(seconds), 60)
    return f"{minutes} min {whole} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


class _LogDisplay:
    def __init__(self) -> None:
        self._clocks: dict[str, _Clock] = {}
        self._last_line = time.monotonic()

    def __call__(self, event: Event) -> None:
        if isinstance(event, Note):
            self._print(printable(event.text))
        if not isinstance(event, Progress):
            return
        clock = self._clocks.setdefault(event.title, _Clock(event))
        if event.ended or time.monotonic() - self._last_line > _LINE_SECONDS:
            details = filter(None, [clock.counts(event), clock.pace(event)])
            self._print(f"{event.title}: {', '.join(details)}")

    def _print(self, line: str) -> None:
        self._last_line = time.monotonic()
        print(line, file=sys.stderr, flush=True)


def _bars() -> "rich.progress.Progress":
    from rich import console, progress

    return progress.Progress(
        progress.TextColumn("{task.description:<10}"),
        progress.BarColumn(bar_width=20),
        progress.TextColumn("{task.fields[counts]}"),
        progress.TextColumn("{task.fields[pace]}", style="dim"),
        console=console.Console(stderr=True),
        refresh_per_second=5,
        redirect_stdout=False,
    )


class _TerminalDisplay:
    def __init__(self, bars: "rich.progress.Progress") -> None:
        self._bars = bars
        self._rows: dict[str, tuple[rich.progress.TaskID, _Clock]] = {}

    def __call__(self, event: Event) -> None:
        if isinstance(event, Note):
            self._bars.console.out(printable(event.text), highlight=False)
        if not isinstance(event, Progress):
            return
        if event.title not in self._rows:
            row = self._bars.add_task(event.title, total=event.total or None, counts="", pace="")
            self._rows[event.title] = row, _Clock(event)
        row, clock = self._rows[event.title]
        if event.ended and not event.total:
            self._bars.remove_task(row)
        elif event.total:
            counts, pace = clock.counts(event), clock.pace(event)
            self._bars.update(row, completed=event.done, counts=counts, pace=pace)
