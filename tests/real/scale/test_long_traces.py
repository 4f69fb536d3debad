import random

import vftui as vf
from tests.in_process import run_in_process


async def test_storage_is_linear_in_turns(tmp_path, endpoint):
    words = random.Random(0)

    def text(*_):
        return " ".join(words.randbytes(4).hex() for _ in range(228))

    async def size_after(turns):
        async def agent(ctx):
            history = []
            for _ in range(turns):
                history.append(vf.UserMessage(content=text()))
                history.append((await ctx.chat(history)).message)
                endpoint.calls.clear(), endpoint.completed.clear()

        run = await run_in_process(
            tmp_path, endpoint, agent, client={"stream": False}, harness={"calls_model": turns > 0}
        )
        assert len(run.trace.nodes) == 2 * turns
        return sum(file.stat().st_size for file in run.folder.path.glob("run.db*"))

    endpoint.script = text
    empty, short, long = [await size_after(turns) for turns in (0, 50, 500)]
    print(f"empty {empty}, 50 turns +{short - empty}, 500 turns +{long - empty}")
    assert 100 * 2000 < short - empty < long - empty <= 12 * (short - empty)
