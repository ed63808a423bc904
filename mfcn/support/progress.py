"""Progress bars and notices, on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def notice(text: str) -> None:
    console.print(text)


class Bar:
    def __init__(self, progress: Progress, label: str, total: float | None) -> None:
        self._progress, self._task = progress, progress.add_task(label, total=total)

    def advance(self, amount: float = 1) -> None:
        self._progress.advance(self._task, amount)

    def show(self, label: str | None = None, done: float | None = None) -> None:
        self._progress.update(self._task, description=label, completed=done)


@contextmanager
def progress_bar(label: str, total: float | None, *, hidden: bool = False) -> Iterator[Bar]:
    """A bar called `label` that is full at `total`. It shows on a terminal or in a notebook, unless `hidden`."""
    is_shown = not hidden and (console.is_terminal or console.is_jupyter)
    columns = [TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()]
    columns += [TimeElapsedColumn(), TimeRemainingColumn()]
    with Progress(*columns, console=console, transient=True, refresh_per_second=2, disable=not is_shown) as progress:
        yield Bar(progress, label, total)
