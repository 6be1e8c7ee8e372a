"""Every job, through every interface, on every shape of log: one `Job` for each cell of a table."""

from collections.abc import Callable, Iterator

from benchmarks.cases import Job
from benchmarks.shapes import SHAPES
from benchmarks.workload import Result

_COMMANDS = ("update", "evaluate", "predict", "backtest", "shrink", "export")
DOORS = {
    "`inspect`": ("command", "inspect"),
    "`train`": ("command", "search"),
    "`train --no-search`": ("command", "train"),
    **{f"`{name}`": ("command", name) for name in _COMMANDS},
    "`freshctr.train`, pandas": ("train", "pandas"),
    **{f"`Model.predict`, {form}": ("predict", form) for form in ("Arrow", "pandas", "Polars")},
    **{f"scikit-learn `{name}`": ("classifier", name) for name in ("fit", "predict_proba")},
    **{f"`Model.{verb}`, 1,000 dicts": ("dicts", verb) for verb in ("predict", "rank")},
    **{f"HTTP `/{verb}`, 1,000 rows": ("http", verb) for verb in ("predict", "rank")},
}


def _job(shape: str, function: str, argument: str) -> Job:
    log = Job("shapes:write", (shape,))
    trained = Job("ours.doors:command", (shape, "train"), (log,))
    job = Job(f"ours.doors:{function}", (shape, argument), (trained,))
    return trained if job[:2] == trained[:2] else job


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.{int(seconds < 0.01)}f} ms"


def lines(run: Callable[[Job], Result]) -> Iterator[str]:
    """The table, as Markdown."""
    yield f"| | {' | '.join(SHAPES)} |"
    yield "|---|" + "--:|" * len(SHAPES)
    for title, door in DOORS.items():
        cells = (_duration(run(_job(shape, *door))["seconds"]) for shape in SHAPES)
        yield f"| {title} | {' | '.join(cells)} |"
