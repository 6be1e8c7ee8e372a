"""Results go to standard output, and progress to standard error."""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from freshctr import progress
from freshctr.reports import Document, check_report_path, print_document, save_report
from freshctr.reports.values import printable

_LOGGED_SECONDS = 30


def show(result: Any, document: Document, as_json: bool, report: Path | None = None) -> None:
    """Print a result, as JSON or for people, and write its report if one is wanted."""
    if report:
        save_report(document, report)
    if as_json:
        typer.echo(json.dumps(result, indent=2, allow_nan=False))
    else:
        print_document(document)


@contextmanager
def narrated(report: Path | None = None) -> Iterator[None]:
    """Show notes and progress while a job runs. A report that cannot be written fails at once."""
    if report:
        check_report_path(report)
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    handler, level = _Notes(console), progress.notes.level
    progress.notes.addHandler(handler)
    progress.notes.setLevel(logging.INFO)
    token = progress.listener.set(partial(_bar if console.is_terminal else _lines, console))
    try:
        yield
    finally:
        progress.listener.reset(token)
        progress.notes.setLevel(level)
        progress.notes.removeHandler(handler)


class _Notes(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console

    def emit(self, record: logging.LogRecord) -> None:
        self._console.print(printable(record.getMessage()), style="dim")


def _rate(rows: int, started: float) -> str:
    return f"{rows:,} rows, {rows / max(time.monotonic() - started, 1e-3):,.0f} a second"


@contextmanager
def _bar(console: Console, description: str) -> Iterator[progress.Advance]:
    columns = TextColumn(description), BarColumn(), TextColumn("{task.description}")
    bars = Progress(
        *columns,
        TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
    )
    with bars:
        bar, started = bars.add_task("", total=1), time.monotonic()
        yield lambda rows, share=None: bars.update(
            bar, completed=share, description=_rate(rows, started)
        )


@contextmanager
def _lines(console: Console, description: str) -> Iterator[progress.Advance]:
    """For a log file: a line now and then."""
    started = printed = time.monotonic()

    def advance(rows: int, share: float | None = None) -> None:
        nonlocal printed
        if (now := time.monotonic()) - printed > _LOGGED_SECONDS:
            printed = now
            left = f", {(now - started) * max(1 / share - 1, 0):,.0f} s left" if share else ""
            console.print(f"{description}: {_rate(rows, started)}{left}")

    yield advance
