"""Vowpal Wabbit's logistic regression, on input converted to its own format beforehand."""

import numpy as np
from vowpalwabbit import Workspace

from benchmarks.workload import Result, Workload, used_so_far

RATE = 0.1


def _run(*arguments: object) -> None:
    Workspace(arg_list=["--quiet", "--link=logistic", *map(str, arguments)]).finish()


def train(workload: Workload) -> Result:
    """One pass in day order, with 2^22 weights."""
    work = workload.work
    model, scores = work / "vowpal.model", work / "vowpal.scores"
    _run("-d", work / "train.vw", "-f", model, "--loss_function=logistic", "-b", 22, "-l", RATE)
    cost = workload.whole_process(*used_so_far())
    _run("-d", work / "test.vw", "-i", model, "--testonly", "-p", scores)
    return cost | workload.quality(np.loadtxt(scores))
