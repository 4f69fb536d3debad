"""Which envs would draw other numbers when they are run again."""

import pytest

from vftui.engine.resume.code.randomness import uses_unseeded_randomness
from vftui.engine.resume.code.source_parts import parts_of

SOURCE = """
{top}
class Game:
    def start(self):
        {start}
    def run(self, task, episode):
        {run}
"""


@pytest.mark.parametrize(
    ("top", "start", "run", "is_anew"),
    [
        ("import random", "", "random.random()", True),
        ("import random as chance", "", "chance.random()", True),
        ("from random import choice as pick", "", "pick('ab')", True),
        ("from numpy.random import rand", "", "rand()", True),
        ("import numpy as np", "", "np.random.default_rng().random()", True),
        ("import secrets", "", "secrets.choice('ab')", True),
        ("import random", "", "random.SystemRandom(1).random()", True),
        ("import random", "", "random.Random(None).random()", True),
        ("import random", "", "random.Random(episode.id).random()", True),
        ("import random, time", "", "random.Random(time.time()).random()", True),
        ("import random", "", "random.seed(); random.random()", True),
        ("import random", "random.seed(0)", "random.random()", True),
        ("import random", "self.pick = random.Random(0)", "self.pick.random()", True),
        ("import random; PICK = random.Random(0)", "", "PICK.random()", True),
        ("import random", "", "pick = random.Random(task.data.id); pick.random()", False),
        ("import numpy as np", "", "np.random.default_rng(seed=task.data.idx).random()", False),
        ("import random", "", "random.seed(task.data.idx); random.random()", False),
        ("import random; ORDER = random.Random(0).sample('ab', 2)", "", "ORDER[0]", False),
    ],
)
def test_only_a_generator_that_the_episode_seeds_draws_the_same(tmp_path, top, start, run, is_anew):
    path = tmp_path / "game.py"
    path.write_text(SOURCE.format(top=top, start=start or "pass", run=run))
    assert uses_unseeded_randomness(set(parts_of(path)), {"Game"}) is is_anew
