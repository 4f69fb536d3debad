import os

import pytest

TASKS = """
    import asyncio, os, threading
    import psutil
    import vftui as vf

    def refuse(pid):
        raise OSError("no pidfds here")

    async def exit_code(script):
        return await (await asyncio.create_subprocess_exec("sh", "-c", script)).wait()

    class T(vf.Task):
        async def setup(self, trace):
            if REFUSED:
                os.pidfd_open = refuse
            child = await asyncio.create_subprocess_exec("cat", stdin=asyncio.subprocess.PIPE)
            trace.info["threads"] = sum("waitpid" in thread.name for thread in threading.enumerate())
            await child.communicate(b"")
            before = psutil.Process().num_fds()
            trace.info["codes"] = [await exit_code(f"exit {code}") for code in range(30)]
            trace.info["opened"] = psutil.Process().num_fds() - before
            trace.info["killed"] = await exit_code("kill -9 $$")
            trace.info["own_loop"] = await asyncio.to_thread(asyncio.run, exit_code("exit 7"))

    class Set(vf.Taskset[T]):
        def load(self):
            return [T(vf.TaskData(idx=0, prompt="What is 1 + 1?"))]
"""


def has_pidfds():
    try:
        os.close(os.pidfd_open(os.getpid()))
    except (AttributeError, OSError):
        return False
    return True


@pytest.mark.parametrize("refused", [False, True])
def test_a_child_s_exit_is_seen_from_any_loop_and_takes_no_thread(project, endpoint, refused):
    project.config(endpoint, TASKS.replace("REFUSED", str(refused)))
    assert project.run().code == 0
    info = project.rollouts("out")[0]["info"]
    assert (info["codes"], info["killed"], info["own_loop"]) == (list(range(30)), -9, 7)
    assert info["opened"] < 10  # The store may open a few meanwhile; a leak would be one a child.
    if has_pidfds() and not refused:
        assert info["threads"] == 0
