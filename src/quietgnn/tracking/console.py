"""Progress bars on a terminal, and plain lines in a log."""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import rich.console
import rich.progress
from rich.cells import cell_len

Item = TypeVar("Item")

_LOG_INTERVAL_SECONDS = 30


class Console:
    """Prints a job's messages, tables and progress.

    Only rank 0's console is enabled. Text is printed as it is, and never read as markup.
    """

    def __init__(self, enabled: bool = True) -> None:
        self._enabled = enabled

    def mute(self) -> None:
        """Print nothing from now on."""
        self._enabled = False

    def say(self, text: str) -> None:
        """Print a line to stdout."""
        if self._enabled:
            print(f"{text}\n", end="", flush=True)  # One write, as threads may speak at once.

    def error(self, text: str) -> None:
        """Print an error to stderr."""
        if self._enabled:
            print(f"Error: {text}", file=sys.stderr, flush=True)

    def warn(self, text: str) -> None:
        """Print a warning to stderr."""
        if self._enabled:
            print(f"Warning: {text}", file=sys.stderr, flush=True)

    def table(
        self,
        title: str,
        header: Sequence[str],
        rows: Sequence[Sequence[str]],
        text_columns: int = 1,
    ) -> None:
        """Print a table. The first `text_columns` are aligned left, and the others right."""
        lines = [line for line in (header, *rows) if line] if rows else []
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

        def aligned(column: int, cell: str) -> str:
            padding = " " * (widths[column] - cell_len(cell))
            return cell + padding if column < text_columns else padding + cell

        body = ["  " + "  ".join(map(aligned, range(len(line)), line)).rstrip() for line in lines]
        self.say("\n".join([title, *body]))

    def track(self, items: Iterable[Item], description: str, total: int | None) -> Iterator[Item]:
        """Yield `items`, and show a bar on a terminal, or elsewhere a line now and then."""
        if self._enabled and sys.stdout.isatty():
            yield from _with_bar(items, description, total or None)
            return
        last_line_time = time.monotonic()
        for done, item in enumerate(items, 1):
            yield item
            if time.monotonic() - last_line_time > _LOG_INTERVAL_SECONDS:
                self.say(f"{description}: {done}" + (f" of {total}" if total else ""))
                last_line_time = time.monotonic()


def _with_bar(items: Iterable[Item], description: str, total: int | None) -> Iterator[Item]:
    columns = (
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.MofNCompleteColumn(),
        rich.progress.TimeRemainingColumn(),
    )
    with rich.progress.Progress(*columns, console=rich.console.Console(), transient=True) as bar:
        task = bar.add_task(description, total=total)
        for item in items:
            yield item
            bar.advance(task)
