"""An env that does all that a stored episode has to keep: it makes tasks, runs agents at once, talks with one that
has a tool, and writes scores and notes between turns, after runs and in `finalize`."""

from tests.endpoint import Reply, ToolUse
from tests.support import PRICE

TASKS = """
import asyncio
import vftui as vf

class Data(vf.TaskData):
    answer: str = ""

class Topic(vf.Task[Data]):
    @vf.reward
    async def short(self, trace):
        return len(trace.last_reply) < 20

class Question(vf.Task[Data]):
    @vf.reward(weight=2)
    async def right(self, trace):
        return trace.last_reply == self.data.answer

    @vf.reward(weight=0.25)
    async def has_runtime(self, runtime):
        return runtime is not None

class Count(vf.State):
    looks: int = 0
    turns: int = 0

class Book(vf.Toolset):
    @vf.tool
    async def look(self) -> str:
        "Looks it up."
        self.state.looks += 1
        return "nothing"

class Chat(vf.Task[vf.TaskData, Count]):
    tools = (Book,)

    @vf.reward
    async def effort(self, trace):
        return 10 * trace.state.turns + trace.state.looks

class Topics(vf.Taskset[Topic]):
    def load(self):
        return [Topic(Data(idx=n, prompt=f"Topic {n}"), self.config.task) for n in range(2)]

class QuizConfig(vf.EnvConfig):
    setter: vf.AgentConfig = vf.AgentConfig()
    solver: vf.AgentConfig = vf.AgentConfig()
    host: vf.AgentConfig = vf.AgentConfig()
    solvers: int = 2
    bonus: float = 1

class Quiz(vf.Env[QuizConfig]):
    async def setup(self, agents):
        agents.host.trainable = False

    async def run(self, task, agents):
        asked = (await agents.setter.run(task)).last_reply
        made = [Question(Data(prompt=f"{asked} #{n}", answer="yes")) for n in range(self.config.solvers)]
        solved = await asyncio.gather(*map(agents.solver.run, made))
        async with agents.host.interaction(Chat(vf.TaskData(prompt=None))) as chat:
            for trace in solved:
                await chat.turn(f"One said {trace.last_reply}")
                chat.trace.state.turns += 1
                chat.trace.info.setdefault("looks", []).append(chat.trace.state.looks)
            chat.trace.record_reward("talked", chat.trace.num_turns, 0.5)

    async def finalize(self, task, episode):
        [setter], solvers = episode.by_agent["setter"], episode.by_agent["solver"]
        setter.record_reward("solved", sum(each.reward for each in solvers), self.config.bonus)
        for place, trace in enumerate(solvers):
            trace.info.setdefault("places", []).append(place)
            if trace.ok:
                trace.rewards["right"].weight *= 3
"""
# Of one episode, when each solver has one and the host two for each of them.
CALLS = 7


def reply(call):
    """The first solver is right and the second wrong."""
    if call.model == "host":
        is_asked = call.body["messages"][-1]["role"] == "user"
        return Reply(tool_calls=[ToolUse(call.tools[0], {}, id=f"c{call.turn}")]) if is_asked else "Well."
    if call.prompt.startswith("Topic"):
        return f"Is {call.prompt[-1]} small?"
    return "yes" if call.prompt.endswith("#0") else "Yes"


def configure(project, endpoint, tasks=TASKS, env=None, **keys):
    endpoint.script = reply
    client = {"base_url": endpoint.url, "api_key_var": "TEST_KEY", "price": PRICE}
    own = {"max_concurrent_agents": 2, "host": {"model": "host", "client": client}, **(env or {})}
    project.config(endpoint, tasks, env=own, **keys)


def edited(old, new, tasks=TASKS):
    assert tasks.count(old) == 1
    return tasks.replace(old, new)


def traces(project, out="out", *fields):
    """What each trace of each rollout came to."""
    fields = fields or (
        "agent",
        "trainable",
        "model",
        "phase",
        "scores",
        "metrics",
        "stop_condition",
        "num_turns",
    )
    return [
        [[each[name] for name in fields] for each in rollout["traces"]] for rollout in project.rollouts(out)
    ]
