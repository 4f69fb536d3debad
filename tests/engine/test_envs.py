"""An env's code: its roles, interactions, failures and limits."""

import threading
import time

import pytest

from tests.endpoint import Fault, Reply, ToolUse
from tests.in_process import until
from tests.resume.support import ON_HOST, resume, start, tell
from tests.support import ROOT, wait_for
from vftui.core.errors import InputError

SAMPLES = ROOT / "sample_configs"

SOURCE = """
import asyncio
import vftui as vf

class Notes(vf.State):
    bonus: float = 0

class Talk(vf.Task[vf.TaskData, Notes]):
    @vf.reward
    async def spoke(self, trace):
        return trace.num_turns + trace.state.bonus

class Talks(vf.Taskset[Talk]):
    def load(self):
        return [Talk(vf.TaskData(prompt="Begin."), self.config.task)]

class Roles(vf.EnvConfig):
    a: vf.AgentConfig = vf.AgentConfig()
    b: vf.AgentConfig = vf.AgentConfig(model="other")

class Mine(vf.Env[Roles]):
    async def run(self, task, agents):
        silent = task.with_data(prompt=None)
"""


@pytest.fixture(autouse=True)
def _agreeable(endpoint):
    endpoint.script = "Certainly, here it is."


def play(project, endpoint, body, watch=None, **keys):
    lines = "".join(f"        {line}\n" if line.strip() else "\n" for line in body.splitlines())
    hooks = lines.replace("        def finalize", "    async def finalize").replace(
        "        def ", "    def "
    )
    project.config(endpoint, SOURCE + hooks, **keys)
    return start(project, watch=watch)


def traces(project, columns="agent, phase, stop_condition"):
    return project.sql(f"SELECT {columns} FROM traces ORDER BY attempt, trace")


def said(call):
    return [message["content"] for message in call.body["messages"]]


def test_an_interaction_goes_on_in_one_conversation_and_is_scored_as_it_closes(project, endpoint):
    endpoint.script = lambda call: f"Reply {call.number}."
    body = """
async with agents.a.interaction(task) as talk:
    first = await talk.turn()
    await talk.turn(f"You said: {first.last_reply}")
    last = await talk.turn("Past the limit.")
    assert last.terminated and not last.messages and not talk.trace.rewards
    talk.trace.state.bonus = 10
assert talk.trace.ok and talk.trace.reward == 12
async with agents.b.interaction(silent):
    pass
"""
    run = play(project, endpoint, body, env={"a": {"max_turns": 2}})
    first, second = endpoint.calls
    assert said(second) == ["Begin.", f"Reply {first.number}.", f"You said: Reply {first.number}."]
    assert traces(project) == [("a", "success", "max_turns"), ("b", "success", "user_closed")]
    assert run.rows[0].reward == 6


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("pass", "ran no agent"),
        ("await agents.c.run(task)", "The roles are: a, b"),
        ("await agents.a.run(task.data)", "not on a TaskData"),
        ("await agents.a.run(silent)", "has no prompt"),
        ("async with agents.a.interaction(task) as i:\n    await i.turn('Hi')", "prompt comes first"),
        ("async with agents.a.interaction(silent) as i:\n    await i.turn()", "needs a message"),
        ("self.t = asyncio.create_task(agents.a.run(task))\nawait asyncio.sleep(0)", "Await each run"),
        ("await agents.a.run(task)\ndef finalize(self, task, episode): 1 / 0", "Mine.finalize: ZeroDiv"),
        ("await agents.a.run(task)\ndef complete(self, episode): return False", "rejected the episode"),
        ("await agents.a.run(task)\nawait asyncio.sleep(600)", "env.timeout.episode sets the limit"),
    ],
)
def test_a_mistake_in_an_env_is_an_error_and_no_score(project, endpoint, body, words):
    limit = {"episode": 0.1} if "600" in body else {}
    [row] = play(project, endpoint, body, env={"timeout": limit}).rows
    assert (row.phase, row.reward, row.error.type) == ("error", None, "EnvError")
    assert words in row.error.message


def test_an_agents_failure_is_the_error_though_the_env_then_raises(project, endpoint):
    endpoint.script = lambda call: Fault.status(400) if call.model == "other" else "Fine."
    body = """
async with agents.a.interaction(task) as a, agents.b.interaction(task) as b:
    await a.turn()
    (await b.turn()).messages[0]
"""
    [row] = play(project, endpoint, body).rows
    assert (row.phase, row.error.type) == ("error", "ProviderError")


def test_an_env_may_accept_an_episode_without_an_agent_that_failed(project, endpoint):
    endpoint.script = lambda call: Fault.status(400) if call.model == "other" else "Fine."
    body = """
await agents.a.run(task)
assert (await agents.b.run(task)).last_error.type == "ProviderError"
def complete(self, episode): return episode.by_agent["a"][0].ok
"""
    [row] = play(project, endpoint, body).rows
    assert (row.phase, row.reward, row.error) == ("success", 1, None)
    assert traces(project, "agent, phase") == [("a", "success"), ("b", "error")]


@pytest.mark.long
def test_neither_a_pause_nor_the_other_players_turn_counts_towards_a_time_limit(project, endpoint):
    async def watch(engine):
        await until(lambda: endpoint.calls)
        await tell(engine, "pause")
        released.set()
        await until(lambda: project.sql("SELECT note FROM rollouts") == [("paused",)])
        began = time.monotonic()
        await until(lambda: time.monotonic() > began + 2.2)
        await tell(engine, "continue")

    async def script(call):
        await until(released.is_set)
        return "Fine."

    released, endpoint.script = threading.Event(), script
    body = """
async with agents.a.interaction(task) as a, agents.b.interaction(task) as b:
    await a.turn()
    await b.turn()
    await a.turn("Again.")
"""
    play(project, endpoint, body, watch, timeout={"rollout": 2}, env={"timeout": {"episode": 2}})
    assert traces(project) == [("a", "success", "user_closed"), ("b", "success", "user_closed")]


def test_queued_messages_make_one_turn_after_the_one_under_way(project, endpoint):
    body = """
async with agents.a.interaction(task) as a:
    sends = [a.send(text, mode="queue", message_id=text) for text in ("One.", "Two.", "One.")]
    _, *receipts = await asyncio.gather(a.turn(), *sends)
    assert receipts == [{"outcome": "injected"}] * 3
    assert (await a.steer("Idle."))["outcome"] == "promptRequired"
"""
    assert play(project, endpoint, body).rows[0].reward == 2
    assert said(endpoint.calls[1])[2:] == ["One.", "Two."]


def test_agents_share_a_provisioned_runtime_and_have_their_own_otherwise(project, endpoint):
    body = """
class Count(vf.Task):
    @vf.reward
    async def visits(self, runtime):
        return int((await runtime.run(["sh", "-c", "echo >> visits; wc -l < visits"])).stdout)

count = Count(vf.TaskData(prompt="Hi."))
async with agents.a.provision(count) as box:
    await agents.a.run(count, runtime=box)
    await agents.b.run(count, runtime=box)
await agents.b.run(count)
"""
    play(project, endpoint, body, harness=ON_HOST)
    assert traces(project, "scores ->> 'visits'") == [(1,), (2,), (1,)]


def test_a_command_goes_to_the_role_that_it_names(project, endpoint):
    async def watch(engine):
        await until(lambda: len(endpoint.calls) == 2)
        answer = await tell(engine, "say", {"rollout": "0-0", "text": "Be brief.", "role": "a"})
        assert answer == "The message goes to a in 0-0 with its next call."
        with pytest.raises(InputError, match="Those that have are: a, b"):
            await tell(engine, "say", {"rollout": "0-0", "text": "Hi.", "role": "c"})
        told.set()

    async def script(call):
        await until(lambda: call.model != "other" or told.is_set())
        return "Fine."

    told, endpoint.script = threading.Event(), script
    body = """
async with agents.a.interaction(task) as a, agents.b.interaction(task) as b:
    for message in (None, "Again."):
        await a.turn(message)
        await b.turn(message)
"""
    play(project, endpoint, body, watch)
    assert [said(call)[2:] for call in endpoint.calls[2:]] == [["Again.", "Be brief."], ["Again."]]


def test_a_game_that_is_killed_in_the_middle_pays_for_no_stored_reply_again(project, endpoint):
    def script(call):
        sticks = int(said(call)[-1].split()[4].rstrip("."))
        if sticks == 2 and not killed.is_set():
            return Reply("late", delay=600)
        # One model for both sides, so only its role says whose a stored reply is.
        return f"I take 1 (thought {call.number}x)."

    killed, endpoint.script = threading.Event(), script
    project.config(endpoint, taskset={"id": str(SAMPLES / "tasksets/sticks.py")}, num_tasks=4)
    process = project.start("run", "config.toml", "--output-dir=out")
    wait_for(lambda: sum("pile: 2." in said(call)[-1] for call in endpoint.calls) == 4, "the late calls")
    process.kill()
    process.wait()
    killed.set()
    replies = "SELECT rollout_id, trace, reply FROM calls WHERE attempt = {} AND reply IS NOT NULL AND {}"
    before = project.sql(replies.format(1, True))
    assert len({reply for *_, reply in before}) == 3 + 3 + 4 + 4

    run = resume(project)
    assert project.sql(replies.format(2, "replay_of IS NOT NULL")) == before
    assert len(endpoint.calls) == len(before) + 4 + 4 * 2
    # Taking one at a time, the first mover wins a pile of five, and loses one of six.
    assert [row.reward for row in run.rows] == [1, 0, 0, 1]
    assert run.json["rollouts"]["diverged"] == 0


JUDGE = 'vf.Judge(vf.JudgeConfig(model="judge"))'


def test_a_judge_that_an_env_calls_is_billed_and_replayed(project, endpoint):
    endpoint.script = lambda call: Fault.status(400) if call.model == "other" else "Yes."
    body = f"""
trace = await agents.a.run(task)
await {JUDGE}.complete("Was it good?")
await agents.b.run(task)
def finalize(self, task, episode):
    await {JUDGE}.complete("Who won?", trace=episode.traces[0])
"""
    assert play(project, endpoint, body).rows[0].phase == "error"
    endpoint.script = "Yes."
    run = resume(project)
    assert (run.rows[0].phase, run.json["usage"]["judge"]["calls"]) == ("success", 2)
    assert [call.model for call in endpoint.calls] == ["test-model", "judge", "other", "judge", "other"]


def test_a_judge_is_refused_before_any_agent_has_begun(project, endpoint):
    [row] = play(project, endpoint, f'await {JUDGE}.complete("Hi")').rows
    assert "until an agent has begun" in row.error.message and not endpoint.calls


def test_one_player_is_finished_and_anothers_call_is_denied(project, endpoint):
    async def watch(engine):
        await until(lambda: project.sql("SELECT 1 FROM rollouts WHERE note LIKE '%approval%'"))
        await tell(engine, "finish", {"rollout": "0-0", "role": "a"})
        await tell(engine, "deny", {"rollout": "0-0", "text": "Not that."})

    use = Reply(tool_calls=[ToolUse("bash", {"command": "true"})])
    endpoint.script = lambda call: use if call.model == "other" and not call.turn else "Fine."
    body = """
async with agents.a.interaction(task) as a, agents.b.interaction(task) as b:
    await a.turn()
    assert (await b.turn()).last_reply == "Fine."
    assert (await a.turn("Again.")).terminated
"""
    run = play(project, endpoint, body, watch, approve=["bash"], harness=ON_HOST | {"id": "bash"})
    assert traces(project) == [("a", "success", "finished_by_user"), ("b", "success", "user_closed")]
    assert "Not that." in endpoint.calls[-1].last and run.json["rollouts"]["steered"] == 1
