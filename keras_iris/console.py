"""Progress and remarks, on standard error."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable, Iterator
from operator import length_hint

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

LOG_EVERY = 30.0  # seconds between two lines of progress, where no terminal shows a bar

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def progress_bar() -> Progress:
    """A bar that vanishes when done. It shows on a terminal only, and leaves results that go elsewhere alone."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    shown = {"disable": not console.is_terminal, "redirect_stdout": sys.stdout.isatty()}
    return Progress(*columns, console=console, transient=True, **shown)  # type: ignore[arg-type]


def track[T](items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    total, logged = total or length_hint(items), time.monotonic()
    with progress_bar() as bar:
        for done, item in enumerate(bar.track(items, total or None, description=description.replace("[", r"\["))):
            if not console.is_terminal and time.monotonic() - logged > LOG_EVERY:
                console.print(f"{description}: {done:,}{f' of {total:,}' * bool(total)}")
                logged = time.monotonic()
            yield item
