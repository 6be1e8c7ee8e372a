"""Kill `train`, `update` and `shrink` at random moments, and see what `--out` holds.

A save is a sliver of a run, so every other kill is aimed at it. After each kill the same command
runs again, and must give the model of an unbroken run.
"""

import argparse
import os
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from multiprocessing import get_context
from multiprocessing.connection import Connection
from pathlib import Path
from unittest import mock

import numba
import pyarrow.csv
import torch

from freshctr.artifact.model import Artifact
from freshctr.cli import main as freshctr
from freshctr.logs.synthetic import ad_log
from freshctr.scoring.model import load

SHARED = "--threads 1 --config settings.yaml --out out"
SMALL = "--no-search --model deepfm --dim 4 --hidden 16"
COMMANDS = {
    "train": f"train past.csv {SMALL} --batch-size 128",
    "update": "update old next.csv --gate",
    "shrink": f"shrink old past.csv {SMALL} --max-memory 20KB",
}
OUTCOMES = ("as before", "new model", "resumed")
FORKS = get_context("fork")
"""A fork starts with its imports and kernels loaded, so that no kill is wasted on those."""


def run(command: str, events: Connection | None = None) -> None:
    """Run a command here. `events` is told when its save starts."""
    write = Artifact.write

    def announced(model: Artifact, path: Path) -> None:
        if events:
            events.send("saving")
        write(model, path)

    with (
        Path("printed").open("w") as printed,
        redirect_stdout(printed),
        redirect_stderr(printed),
        mock.patch.object(Artifact, "write", announced),
    ):
        try:
            freshctr(f"{command} {SHARED}".split())
        except SystemExit as stop:
            if stop.code:
                printed.flush()
                sys.exit(f"{command}: {Path('printed').read_text()}")


def forked(command: str, kill_after: float | None = None, in_save: bool = False) -> list[float]:
    """Run a command in a fork. Unless it is killed, gives the seconds before and from its save."""
    events, sender = FORKS.Pipe(duplex=False)
    child, moments = FORKS.Process(target=run, args=(command, sender)), [time.perf_counter()]
    child.start()
    sender.close()
    if in_save or kill_after is None:
        with suppress(EOFError):
            events.recv()
    moments.append(time.perf_counter())
    if kill_after is not None:
        time.sleep(kill_after)
        child.kill()
    child.join()
    if child.exitcode and child.exitcode > 0:
        sys.exit(child.exitcode)
    return [moments[1] - moments[0], time.perf_counter() - moments[1]]


def version() -> str | None:
    """That of the model in `out`, once all of it has been read and checked; None if absent."""
    if not Path("out").exists():
        return None
    assert 0 < load("out").predict(ad_log(1, 1))[0] < 1
    return Artifact.read("out", training=True).version


def reset(has_model: bool) -> str | None:
    """Empty `out`, or put the old model there."""
    shutil.rmtree("out", ignore_errors=True)
    if has_model:
        shutil.copytree("old", "out")
    return version()


def kill(command: str, count: int, chance: random.Random) -> Counter[str]:
    """Count the `OUTCOMES` of some kills. Anything else ends the script."""
    run(command)
    new, outcomes = version(), Counter[str]()
    reset(has_model=True)
    work, save = forked(command)
    for number in range(count):
        before, in_save = reset(has_model=chance.random() < 0.75), number % 2 == 1
        forked(command, chance.uniform(0, save if in_save else work + save), in_save)
        if (found := version()) not in (before, new):
            sys.exit(f"After a kill of `{command}`, --out holds neither model.")
        outcomes["new model" if found == new else "as before"] += 1
        forked(command)
        outcomes["resumed"] += "Resuming" in Path("printed").read_text()
        if version() != new:
            sys.exit(f"Run again, `{command}` gave another model.")
        if left := [name for name in os.listdir() if name.startswith(".out")]:  # noqa: PTH208
            sys.exit(f"Run again, `{command}` left {left} behind.")
    return outcomes


def main() -> None:
    """Print a line for each command."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.kills", description=__doc__)
    parser.add_argument("--kills", type=int, default=100, help="in all")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    numba.config.THREADING_LAYER = "workqueue"  # OpenMP does not survive a fork.
    torch.set_num_threads(1)
    chance = random.Random(arguments.seed)
    with tempfile.TemporaryDirectory() as work, chdir(work):
        pyarrow.csv.write_csv(ad_log(4, 3000), "past.csv")
        pyarrow.csv.write_csv(ad_log(2, 4000, first_day=4), "next.csv")
        Path("settings.yaml").write_text("checkpoint_seconds: 0")
        run(f"{COMMANDS['train']} --seed 1")
        Path("out").rename("old")
        print("| | Kills | `--out` as before | The new model | Reruns that resumed |")
        for place, (name, command) in enumerate(COMMANDS.items()):
            count = len(range(place, arguments.kills, len(COMMANDS)))
            outcomes = kill(command, count, chance)
            print(f"| `{name}`", count, *map(outcomes.__getitem__, OUTCOMES), sep=" | ", end=" |\n")


if __name__ == "__main__":
    main()
