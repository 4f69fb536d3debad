"""Makes a task's unseeded choices the same in each process, so that a resume asks the model the same questions."""

import random


def make_repeatable() -> None:
    random.seed(0)
