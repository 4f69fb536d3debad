"""A resume, a regrade and a fork repeat each intervention where it was made, and ask about no call again."""

import asyncio
import json
import threading

import httpx
import pytest

from tests.in_process import run_in_process, until
from tests.replay.test_regrade import commands
from tests.resume.support import SHELL_TASKS, fork, regrade, start, tell
from tests.steering.support import configure, done, held
from tests.support import KEY, stalling
from vftui.control.client import Controller

NO_APPROVAL = "--approve=[]"
STEPS = SHELL_TASKS.replace(
    "    tools = (Shell,)\n",
    """    tools = (Shell,)

    async def iter_steps(self, trace, runtime):
        import asyncio, pathlib
        for step in ("first", "second"):
            yield vf.Step(step, None)
            pathlib.Path(__file__).with_name(step + ".ended").touch()
            while not pathlib.Path(__file__).with_name(step + ".graded").exists():
                await asyncio.sleep(0.01)
""",
)


def deciding(*decisions):
    async def watch(engine):
        for decision in decisions:
            await held(engine)
            await tell(engine, decision, "0-0")

    return watch


async def in_a_shell(engine, keys, until_shown, size=(24, 80)):
    """Type each key by itself, as a person does, and leave."""
    with Controller(engine.folder) as controller:

        def ask(route, **fields):
            return asyncio.to_thread(controller.shell, route, "0-0", size=size, **fields)

        name, shown = (await ask(""))["shell"], b""
        while not shown.endswith((b"$ ", b"# ")):
            shown += bytes.fromhex((await ask("/read", shell=name))["output"])
        for key in keys:
            await ask("/type", shell=name, text=key)
        while until_shown not in shown:
            shown += bytes.fromhex((await ask("/read", shell=name))["output"])
        await ask("/type", shell=name, text="exit\r")
        while (await ask("/read", shell=name))["output"] is not None:
            pass


def test_a_fork_keeps_what_was_done_about_its_last_kept_reply(project, endpoint):
    async def watch(engine):
        await deciding("allow")(engine)
        await held(engine)
        await in_a_shell(engine, ["echo mine$((1 + 1)) | tee -a notes\r"], b"mine2")
        await deciding("deny")(engine)

    endpoint.script = commands("echo a >>notes", "true >notes")
    configure(project, endpoint, approve=["sh"])
    source = start(project, watch=watch)
    run = fork(project, NO_APPROVAL, turn=2)
    assert done(run.trace) == done(source.trace) == [("allow", 1), ("shell", 2), ("deny", 2)]
    assert (run.trace.reward, "denied" in endpoint.calls[-1].last) == (2, True)
    assert done(fork(project, NO_APPROVAL, run="fork", out="earlier", turn=1).trace) == [("allow", 1)]


def test_a_call_that_was_held_at_the_finish_never_runs(project, endpoint):
    endpoint.script = commands("echo a >>notes", "echo b >>notes")
    configure(project, endpoint, approve=["sh"])

    async def watch(engine):
        await deciding("allow", "finish")(engine)
        assert not [each for episode in engine.scheduler.active for each in episode.runs[0].steering.held]

    runs = [start(project, watch=watch), regrade(project), regrade(project, NO_APPROVAL, out="free")]
    assert [(run.trace.reward, done(run.trace)) for run in runs] == 3 * [(1, [("allow", 1), ("finish", 2)])]


def test_a_decision_follows_a_call_whose_running_command_has_another_id(project, endpoint):
    begun = "id=$((100000 + $$)); echo a >$id; echo a >notes; echo Process running with session ID $id"
    endpoint.script = commands(begun, lambda call: f"cat {call.last.split()[-1]} >>notes; : {KEY}")
    configure(project, endpoint, approve=["sh"])
    start(project, watch=deciding("allow", "deny"))
    for source, out in (("out", "again"), ("again", "third")):
        run = regrade(project, NO_APPROVAL, run=source, out=out)
        assert (run.trace.reward, done(run.trace)) == (1, [("allow", 1), ("deny", 2)])


def test_a_message_stays_with_the_step_that_heard_it(project, endpoint):
    async def watch(engine):
        for step in ("first", "second"):
            await until((project.path / f"{step}.ended").exists)
            await tell(engine, "say", {"rollout": "0-0", "text": f"After the {step}."})
            (project.path / f"{step}.graded").touch()

    endpoint.script = commands("echo a >>notes")
    configure(project, endpoint, STEPS)
    source, run = start(project, watch=watch), regrade(project)
    assert [call.last for call in endpoint.calls if not call.turn] == ["first", "After the first."]
    assert (run.rows[0].error, run.rows[0].diverged) == (None, False)
    assert [node.message for node in run.trace.nodes] == [node.message for node in source.trace.nodes]


def test_a_finish_during_a_subagents_call_is_repeated_there(project, endpoint):
    harness = """
import vftui as vf

class Delegating(vf.Harness):
    IN_PROCESS = SUPPORTS_MCP = True

    async def launch(self, ctx):
        await ctx.chat("Begin.")
        await ctx.chat("Help.", label="subagent")
"""

    project.write("delegating.py", harness)
    go_on = threading.Event()

    stalled = stalling(lambda call: "Too late.", 0, go_on)
    endpoint.script = lambda call: stalled(call) if call.last == "Help." else "Very well."
    project.config(endpoint, num_tasks=1, harness={"id": str(project.path / "delegating.py")})

    async def finish(engine):
        await until(lambda: len(endpoint.calls) == 2)
        await tell(engine, "finish", "0-0")
        go_on.set()

    start(project, watch=finish)
    run = regrade(project)
    assert (done(run.trace), run.json["rollouts"]["steered"]) == ([("finish", 1)], 1)


def test_a_key_that_is_typed_in_a_shell_is_not_stored(project, endpoint):
    async def watch(engine):
        await held(engine)
        # The line is too long for the terminal, so the shell breaks the key as it shows it.
        await in_a_shell(engine, f": {KEY} {KEY} {KEY}; echo $((6 * 7))!\r", b"42!", size=(24, len(KEY)))
        await tell(engine, "allow", "0-0")

    endpoint.script = commands("echo a >>notes")
    configure(project, endpoint, approve=["sh"])
    [shell, _] = start(project, watch=watch).trace.interventions
    assert "".join(keys for _, keys in shell.detail["keys"]).startswith(": [redacted] [redacted] [redacted];")
    assert KEY not in "".join(shell.text.split()) and shell.text.count("[redacted]") >= 3


@pytest.mark.parametrize(
    "route, fields, status, said",
    [
        ("shell", {"size": [-1, 1 << 20]}, 400, "size.0: Input should be greater"),
        ("shell", {"term": "a\0b"}, 400, "term: String should match"),
        ("deny", {"reason": "No."}, 400, "reason: "),
        ("say", {"text": 5}, 400, "text: Input should be a valid string"),
        ("say", {"text": "x" * (1 << 20)}, 413, "over 1 MiB"),
    ],
)
async def test_a_malformed_command_is_refused_and_leaves_no_trace(
    tmp_path, endpoint, route, fields, status, said
):
    go_on, answers = threading.Event(), []
    endpoint.script = stalling(lambda call: "Done.", 0, go_on)

    async def watch(engine):
        await until(lambda: endpoint.calls)
        address = json.loads(engine.folder.control.read_text())
        headers = {"authorization": f"Bearer {address['token']}"}
        async with httpx.AsyncClient(trust_env=False, verify=False, headers=headers) as http:
            answers.append(await http.post(f"{address['url']}/{route}", json={"rollout": "0-0", **fields}))
        go_on.set()

    run = await run_in_process(tmp_path, endpoint, lambda ctx: ctx.chat("Go."), watch=watch)
    assert (answers[0].status_code, run.trace.interventions) == (status, [])
    assert said in answers[0].json()["text"]
