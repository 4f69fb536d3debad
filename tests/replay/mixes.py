"""Builds rollouts from random steps, stops them in every way, and compares their scores with an undisturbed run's.

A task's prompt lists its steps. The model takes one a turn, and works only from what the conversation shows it.
"""

import asyncio
import json
import random
import re
import signal
from collections import Counter

from tests.endpoint import Fault, Reply, ToolUse
from tests.resume.support import budget
from tests.support import wait_for

TASKS = '''
import asyncio, datetime, json, random, time, uuid
from pathlib import Path
import vftui as vf
from vftui.harnesses.null import NullHarness

class World(vf.State):
    total: int = 0
    handle: str = ""
    drawn: int = 0
    clock: str = ""
    asked: int = 0
    points: int = 0
    over: bool = False

class Tools(vf.Toolset[vf.ToolsetConfig, World]):
    TOOL_PREFIX = None

    @vf.tool
    async def add(self, amount: int) -> str:
        """Add to the total."""
        self.state.total += amount
        return f"The total is {self.state.total}."

    @vf.tool
    async def open(self, kind: str) -> str:
        """Open a ticket."""
        made = {"uuid": uuid.uuid4(), "path": f"/tmp/tmp.{uuid.uuid4().hex[:10]}", "number": uuid.uuid4().int >> 100}
        self.state.handle = str(made[kind])
        return f"Opened {self.state.handle}"

    @vf.tool
    async def draw(self) -> str:
        """Draw a number."""
        self.state.drawn = uuid.uuid4().int >> 100
        return f"Drew {self.state.drawn}"

    @vf.tool
    async def clock(self) -> str:
        """Read the time."""
        self.state.clock = datetime.datetime.now(datetime.UTC).isoformat()
        return f"It is {self.state.clock}"

    @vf.tool
    async def pytest(self) -> str:
        """Run the tests."""
        listed = time.strftime("%b %e %H:%M")
        return f"-rw-r--r-- 1 me me 120 {listed} a.py\\n==== 3 passed in 0.{random.randrange(10**5):05}s ===="

    @vf.tool
    async def submit(self, what: str, value: str) -> str:
        """Hand in a value."""
        state = self.state
        right = {"total": state.total, "handle": state.handle, "triple": 3 * state.drawn, "clock": state.clock}
        state.points += value == str(right[what])
        return "Noted."

class Asker(vf.User[vf.UserConfig, World]):
    async def respond(self, message):
        state = self.state
        state.points += f"**{state.asked + 1}**" in message
        state.over = message.endswith("That is all.")
        if not message.startswith("Ask me"):
            return "Go on."
        state.asked = uuid.uuid4().int >> 100 if "anything" in message else 41
        return f"What is {state.asked} + 1?"

class Gathering(NullHarness):
    async def launch(self, ctx, trace):
        numbers = json.loads(trace.task.data.prompt)["at once"]
        questions = [f"Task {trace.task.data.idx}: what is twice {number}?" for number in numbers]
        replies = await asyncio.gather(*(ctx.chat(question, label="subagent") for question in questions))
        trace.state.points += sum(f"**{2 * n}**" in r.message.content for n, r in zip(numbers, replies))
        await super().launch(ctx, trace)

class Mix(vf.Task[vf.TaskData, World]):
    tools = (Tools,)
    user = Asker

    @vf.stop
    async def over(self, trace):
        return trace.state.over

    @vf.reward
    async def points(self, trace):
        return trace.state.points

class Mixes(vf.Taskset[Mix]):
    def load(self):
        prompts = Path("prompts.jsonl").read_text().splitlines()
        return [Mix(vf.TaskData(idx=idx, prompt=prompt), self.config.task) for idx, prompt in enumerate(prompts)]

__all__ = ["Mixes", "Gathering"]
'''

# Each is a list of steps. One that scores a point ends with the step that does.
QUIET = (
    ["add", "submit total"],
    ["add and add", "submit total"],
    ["clock"],
    ["pytest"],
    ["clock and pytest"],
    ["ask fixed", "answer"],
    ["add", "submit wrong"],
)
RANDOM = (
    ["open uuid", "submit handle"],
    ["open path", "pytest", "submit handle"],
    ["open number and clock", "submit handle"],
    ["draw", "submit triple"],
    ["clock", "submit clock"],
    ["ask anything", "answer"],
)
_POINTS = {"submit total", "submit handle", "submit triple", "submit clock", "answer"}


def make_program(task, chance):
    """Every other one has only noise."""
    pieces = chance.choices(QUIET, k=chance.randint(1, 3))
    pieces += chance.choices(RANDOM, k=chance.randint(1, 2) * (task % 2))
    chance.shuffle(pieces)
    at_once = chance.sample([1, 20, 300, 4000], chance.choice([0, 2, 3]))
    return {"task": task, "at once": at_once, "steps": [step for piece in pieces for step in piece]}


def take_a_step(call):
    if twice := re.search(r"twice (\d+)", call.prompt):
        return f"That makes **{2 * int(twice[1])}**."
    said = "\n".join(message["text"] for message in call.messages[1:] if message["role"] != "assistant")

    def latest(pattern):
        return re.findall(pattern, said)[-1]

    def use(step):
        name, _, word = step.partition(" ")
        values = {
            "total": lambda: latest(r"total is (\d+)"),
            "handle": lambda: latest(r"Opened (\S+)"),
            "triple": lambda: str(3 * int(latest(r"Drew (\d+)"))),
            "clock": lambda: latest(r"It is (\S+)"),
        }
        arguments = {"add": {"amount": 100 + call.turn}, "open": {"kind": word}}.get(name, {})
        if name == "submit":
            known = word in values
            arguments = {"what": word if known else "total", "value": values[word]() if known else "none"}
        return ToolUse(name, arguments, id=f"call_{random.getrandbits(64):x}")

    step = [*json.loads(call.prompt)["steps"], "end"][call.turn]
    if step == "end":
        return "I have done each step. That is all."
    if step.startswith("ask"):
        return f"Ask me {step.split()[1]}, please."
    if step == "answer":
        number = int(latest(r"What is (\d+)"))
        return f"The answer is **{number + 1}**."
    return Reply("I will use the tools.", tool_calls=[use(each) for each in step.split(" and ")])


class Model:
    """Answers each task a set number of times, and holds its further calls."""

    def __init__(self):
        self.answered, self.held = Counter(), set()
        self._allowed, self._life = None, 0

    def allow(self, calls):
        """`calls` maps each task to how many more are answered. None lifts the limit."""
        self._allowed, self.held = calls, set()

    def drop_held_calls(self):
        self._life += 1

    async def __call__(self, call):
        task, life = int(re.search(r"\d+", call.prompt)[0]), self._life
        await asyncio.sleep(random.uniform(0, 0.01))  # So calls that were sent together end in any order.
        while life == self._life and self._allowed is not None and self._allowed[task] <= 0:
            self.held.add(task)
            await asyncio.sleep(0.01)
        if life != self._life:
            return Fault.disconnect()
        if self._allowed is not None:
            self._allowed[task] -= 1
        self.answered[task] += 1
        return take_a_step(call)


def check_mixes(project, endpoint, seed, tasks, stops):
    chance = random.Random(seed)
    programs = [make_program(task, chance) for task in range(tasks)]
    project.write("prompts.jsonl", "\n".join(map(json.dumps, programs)))
    project.config(endpoint, TASKS, harness={"id": "my_tasks.py:Gathering"}, max_concurrent=tasks)
    endpoint.script = calm = Model()
    assert project.run(out="calm").code == 0
    points = [len(each["at once"]) + sum(step in _POINTS for step in each["steps"]) for each in programs]
    assert [rollout["reward"] for rollout in project.rollouts("calm")] == points

    endpoint.script = model = Model()
    command = ("run", "config.toml", "-o", "out")
    for how in chance.sample(stops, len(stops)):
        _stop_a_run(project, model, command, how, chance, tasks)
        command = ("resume", "out")
    model.allow(None)
    result = project.vftui(*command, "--json", budget(10**6))
    assert result.code == 0, result.stderr
    assert [rollout["reward"] for rollout in project.rollouts()] == points

    paid_again = {task for task in range(tasks) if model.answered[task] != calm.answered[task]}
    assert paid_again and not any(task % 2 == 0 for task in paid_again)
    marked = {
        task for task, rollout in enumerate(project.rollouts())
        if any(node.get("change") == "diverged" for node in rollout["nodes"])
    }  # fmt: skip
    assert marked == paid_again
    assert result.json["rollouts"]["diverged"] == len(paid_again)
    replayed = [any(call["replayed"] for call in rollout["calls"]) for rollout in project.rollouts()]
    assert sum(replayed[::2]) > tasks // 4, "too few rollouts with only noise were stopped"


def _stop_a_run(project, model, command, how, chance, tasks):
    def count(where):
        return sum(count for (count,) in project.sql(f"SELECT count(*) FROM {where}"))

    if how == "budget":
        model.allow(None)
        limit = budget(count("calls WHERE replay_of IS NULL") + chance.randint(tasks // 2, tasks))
        result = project.vftui(*command, "--json", limit)
        assert (result.code, result.json["stop_reason"]) == (3, "budget"), result.stderr
        return
    model.allow({task: chance.randint(1, 2) for task in range(tasks)})
    process = project.start(*command, "--json", budget(10**6))

    def is_at_rest():
        assert process.poll() is None, process.communicate()
        stored = count("calls WHERE replay_of IS NULL AND output_tokens > 0")
        waiting = len(model.held) + count("rollouts WHERE phase = 'success'")
        return waiting == tasks and stored == model.answered.total()

    wait_for(is_at_rest, "every rollout to be held or finished")
    if how == "kill":
        process.kill()
        process.communicate()
        model.drop_held_calls()
        return
    log = project.path / "out/run.log"
    logged = len(log.read_text())
    process.send_signal(signal.SIGINT)
    wait_for(lambda: "stopping (SIGINT)" in log.read_text()[logged:])
    model.allow(None)
    assert project.finish(process).code == 130
