"""Real signals, against real processes."""

import subprocess
import sys
from pathlib import Path


def test_a_kill_leaves_one_model_whole_and_a_rerun_gives_that_of_an_unbroken_run():
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.kills", "--kills", "6", "--seed", "7"],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=500,
    )
    assert done.returncode == 0, done.stderr
    assert [line.split(" | ")[1] for line in done.stdout.splitlines()[1:]] == ["2", "2", "2"]
