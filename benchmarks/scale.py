"""How time and memory follow the size of the log and of the table, and a GPU beside a peer."""

import argparse
import json
import tempfile
from itertools import cycle, islice
from pathlib import Path

from benchmarks.__main__ import caption, install_peers, run
from benchmarks.cases import Job
from benchmarks.ours.commands import RECIPES, run_command
from benchmarks.workload import BATCH, Workload

BUDGET = {"max_rows": 2**16, "min_count": 1}
"""Both logs fill it, so their tables are of about one size."""


def line(title: str, first: float, second: float, form: str = ",.0f") -> None:
    """A row of the table: two figures, and the second over the first."""
    print(f"| {title} | {first:{form}} | {second:{form}} | {second / first:.2f} |", flush=True)


def stretched(workload: Workload, rows: int) -> tuple[Path, int]:
    """A log of about `rows`, and their number. If there are too few days, they come again."""
    with workload.days[0].open("rb") as lines:
        day_rows = sum(1 for _ in lines)
    folder, days = workload.work / f"log-{rows}", max(round(rows / day_rows), 1)
    folder.mkdir(exist_ok=True)
    for number, day in enumerate(islice(cycle(workload.days), days)):
        if not (link := folder / f"day_{number}").exists():
            link.hardlink_to(day)  # The reader would take two symbolic links for one file.
    return folder, days * day_rows


def train(workload: Workload, log: Path, **settings: object) -> tuple[float, int]:
    """Seconds and peak kilobytes, from raw text to the saved model."""
    config = workload.work / "recipe.yaml"
    config.write_text(json.dumps(RECIPES["reference"] | settings))
    flags = "--format", "criteo", "--no-search", "--config", config
    return run_command("train", log, *flags, "--out", workload.work / "model")


def flat(workload: Workload, arguments: argparse.Namespace) -> None:
    """Each command on a log, and on one ten times as long."""
    settings = BUDGET | {"threads": workload.threads, "device": "cpu", "cache": arguments.cache}
    train(workload, workload.days[0], **settings)  # Fills the kernels' cache.
    model, costs, sizes = workload.work / "model", {}, []
    for log, rows in (stretched(workload, arguments.rows * times) for times in (1, 10)):
        sizes.append(rows)
        for command, (seconds, kilobytes) in {
            "train": train(workload, log, **settings),
            "evaluate": run_command("evaluate", model, log),
            "predict": run_command("predict", model, log, "--out", workload.scores),
        }.items():
            costs.setdefault(f"`{command}`, peak MB", []).append(kilobytes * 1024 / 1e6)
            costs.setdefault(f"`{command}`, rows/s", []).append(rows / seconds)
    print(f"| | {sizes[0]:,} rows | {sizes[1]:,} rows | Ratio |")
    for title, figures in costs.items():
        line(title, *figures)


def step(workload: Workload, _: argparse.Namespace) -> None:
    """The step with a small table and a large one."""
    print("| Milliseconds a step | 2^14 rows a field | 2^20 | Ratio |")
    for ids in ("logged", "uniform"):
        rates = (run(workload, Job("ours.tables:step", (bits, ids))) for bits in (14, 20))
        line(f"Ids as {ids}", *(1e3 * BATCH / rate["rows_per_second"] for rate in rates), ".2f")


def gpu(workload: Workload, arguments: argparse.Namespace) -> None:
    """The step beside DeepCTR-Torch's on the same card, and then the whole process."""
    install_peers()
    theirs, ours = (
        run(workload, Job(function, (arguments.device,), (Job("data:steps"),)))["rows_per_second"]
        for function in ("peers.deepctr_device:step", "ours.tables:device_step")
    )
    print("| Rows/s | DeepCTR-Torch's bare step | freshctr | Ratio |")
    line("Step", theirs, ours)
    device = arguments.device.partition(":")[0]
    train(workload, workload.days[0], device=device)
    log, rows = stretched(workload, 10 * arguments.rows)
    line("`train`, from raw text", theirs, rows / train(workload, log, device=device)[0])


def main() -> None:
    """Run one comparison."""
    comparisons = {function.__name__: function for function in (flat, step, gpu)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    add = parser.add_argument
    add("comparison", choices=comparisons)
    add("log", type=Path, help="a folder of Criteo day files of equal length, in plain text")
    add("--rows", type=int, default=3_000_000, help="the shorter log's; the longer has ten times")
    add("--no-cache", dest="cache", action="store_false", help="as in freshctr train")
    add("--threads", type=int, default=2)
    add("--device", default="cuda", help="cpu:0 runs the GPU's code on the CPU")
    arguments = parser.parse_args()
    log = arguments.log.resolve()
    with tempfile.TemporaryDirectory(prefix=".freshctr-benchmarks-", dir=log.parent) as work:
        workload = Workload(log, Path(work), arguments.threads, seconds=4)
        comparisons[arguments.comparison](workload, arguments)
        print(caption(workload))


if __name__ == "__main__":
    main()
