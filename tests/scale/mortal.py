"""The command line, in a process that is killed at the step that `KILLED_AT` names."""

import os
import signal
from itertools import count

from freshctr.cli import main
from freshctr.training import checkpoint
from freshctr.training.learner import Learner

steps, step = count(), Learner.step


def last_step(*arguments):
    if str(next(steps)) == os.environ["KILLED_AT"]:
        os.kill(os.getpid(), signal.SIGKILL)
    return step(*arguments)


if __name__ == "__main__":
    Learner.step, checkpoint._LEAST_WORK_PER_WRITE = last_step, 0
    main()
