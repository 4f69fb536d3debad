"""Resolves a config into frozen plans for its evals and agents, and refuses what cannot run before any call."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from contextlib import AsyncExitStack, ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, Literal

from vftui.clients.pool import check_endpoint, judge_endpoint, require_price
from vftui.config.endpoint import Endpoint, resolve_endpoint
from vftui.config.env import AgentConfig
from vftui.config.evals.specs import EvalSpec
from vftui.config.plugins import JudgeConfig, baseline_judges_in
from vftui.config.reading.load import to_table
from vftui.config.roles import naming_role, resolved_role, role_configs
from vftui.config.run import RunConfig
from vftui.core.errors import InputError
from vftui.core.text import to_json_text
from vftui.dialects.fields import without
from vftui.engine.plan.env import build_env, explaining, roles_declared_in
from vftui.engine.plan.fit import AgentPlanner, build_taskset, with_harness_for
from vftui.engine.plan.runtimes import RuntimePlanner
from vftui.engine.plan.task_cache import TaskCache
from vftui.harnesses.base import AnyHarness
from vftui.runtimes.auto import host_side
from vftui.runtimes.base import Runtime
from vftui.store.rows import AGENT
from vftui.tasks.checks import check_handlers
from vftui.tasks.decorators import marks
from vftui.tasks.task import AnyTask, Task, has_group_rewards, may_have_tools, read_system_prompt
from vftui.tasks.taskset import AnyTaskset
from vftui.tasks.tools.toolset import AnyToolset

if TYPE_CHECKING:
    from vftui.engine.plan.baselines import Baseline
    from vftui.envs.base import AnyEnv

log = logging.getLogger(__name__)

_MOST_ROLLOUTS = 10_000_000
_NO_ADDRESS = "http://unused.invalid/v1"
_OF_THE_MODEL = ("model", "client", "sampling")


Calls = Literal["all", "judges", "none"]
"""Which models a plan will call, and so whose keys and prices it needs."""


@dataclass(frozen=True, kw_only=True, eq=False)
class AgentPlan:
    """One agent's resolved settings: its endpoint, harness, runtime, sampling and limits."""

    name: str
    config: RunConfig
    harness: AnyHarness
    runtimes: RuntimePlanner
    planner: AgentPlanner
    served_by: Endpoint | None = None
    """An endpoint in place of the config's, such as one that a request to a server has named."""

    @cached_property
    def endpoint(self) -> Endpoint:
        return self.served_by or resolve_endpoint(self.config.model, self.config.client, self.config.sampling)

    @cached_property
    def role(self) -> AgentConfig:
        """Its settings, with what the role leaves out filled in from the run's."""
        return resolved_role(self.config, self.config.env.roles[self.name] if self.config.env else None)

    def check(self, task: AnyTask, has_user: bool = False, is_placed: bool = False) -> None:
        """Raise InputError if a task does not fit. `is_placed` says that it will run in a runtime that it is given."""
        with naming_role(self.name if self.config.env else None):
            self.planner.check(task, has_user, is_placed)

    def harness_runtime(self, runtime: Runtime) -> Runtime:
        """Where the harness works, given where the task does. One in the engine runs only what a model asks for."""
        return runtime if self.harness.IN_PROCESS else host_side(runtime)


@dataclass(frozen=True, kw_only=True, eq=False)
class EvalPlan:
    """One eval, ready to run: its resolved config, its tasks and its agents."""

    id: int
    spec: EvalSpec
    taskset: AnyTaskset
    tasks: TaskCache
    task_types: Sequence[type[AnyTask]]
    group_types: Set[str]
    """The names of the task classes whose rollouts are scored together."""
    shared_tools: list[AnyToolset]
    agents: Mapping[str, AgentPlan]
    """By role."""
    env: "AnyEnv | None"
    baselines: Mapping[str, "Baseline"] = field(default_factory=dict)
    """By the name of each judge that compares with another run."""
    found_judges: Sequence[JudgeConfig] = ()
    """Those that the loaded tasks are known to call at the run's own endpoint, with no table in the config."""

    @property
    def config(self) -> RunConfig:
        return self.spec.config

    @property
    def name(self) -> str:
        return self.spec.full_name

    @property
    def agent(self) -> AgentPlan:
        """The first role's. Without an env it is the only one, and has the eval's own config."""
        return next(iter(self.agents.values()))

    @property
    def has_steps(self) -> bool:
        return any(cls.iter_steps is not Task.iter_steps for cls in self.task_types)

    @property
    def is_one_plain_turn(self) -> bool:
        """Whether nothing comes between the prompt and the one reply."""
        interacts = any(may_have_tools(cls) or cls.user or marks(cls, "intercept") for cls in self.task_types)
        is_plain = self.config.harness.id == "null" and not self.env
        return is_plain and not (interacts or self.has_steps or may_have_tools(type(self.taskset)))

    def endpoints(self, with_agents: bool = True) -> list[Endpoint]:
        if with_agents and self.config.executor.type == "server":
            return []  # The server holds the keys, and makes every call.
        return _endpoints(self.config, [agent.endpoint for agent in self.agents.values() if with_agents])


def check_endpoints(config: RunConfig, with_agent: bool = True) -> None:
    """Raise InputError for a key or a price that is missing."""
    if not (with_agent and config.executor.type == "server"):
        for name, own in role_configs(config).items() if with_agent else ():
            with naming_role(name if config.env else None):
                _check_agent(own, is_the_runs=(own.model, own.client) == (config.model, config.client))
        for endpoint in _endpoints(config, []):
            check_endpoint(endpoint, config.max_cost_usd)
    for judge in config.taskset.task.judges:
        if judge.model is None:
            log.warning("judge '%s' names no model, so %s judges itself.", judge.key, config.model)


def _check_agent(config: RunConfig, is_the_runs: bool) -> None:
    endpoint = resolve_endpoint(config.model, config.client, config.sampling)
    check_endpoint(endpoint, config.max_cost_usd if is_the_runs else None)
    if not is_the_runs and config.max_cost_usd is not None:
        require_price(
            endpoint, "Set client.price = { input = ..., output = ... }, in US dollars a million tokens."
        )


def needs_its_model(config: RunConfig) -> bool:
    """Whether even a regrade needs the model's key: a worker plans for itself, and opens every endpoint."""
    return config.executor.type != "local"


def without_its_model(plan: EvalPlan) -> EvalPlan:
    """A plan whose agent is only given recorded replies, so that no key is read and no local model is started."""
    if needs_its_model(plan.config):
        return plan
    agents = {}
    for name, agent in plan.agents.items():
        real = agent.endpoint
        unused = replace(real, base_url=real.base_url or _NO_ADDRESS, api_key_var=None, headers_from_env=())
        agents[name] = replace(agent, served_by=unused)
    return replace(plan, agents=agents)


def plan_evals(
    stack: ExitStack | AsyncExitStack,
    specs: Sequence[EvalSpec],
    calls: Calls = "all",
    ids: Sequence[int] = (),
    reads_baselines: bool = True,
    among: Sequence[EvalSpec] = (),
) -> list[EvalPlan]:
    """Plan each eval. Its id is its place from 1, unless `ids` are given. Its tasks last until `stack` closes.

    A worker reads no baselines: it is sent the replies with each job. `among` is all of the run's evals,
    where `specs` are only some.
    """
    if specs[1:] and specs[0].config.executor.type == "server":
        raise InputError("a server has one taskset and its own settings, so a run through it has one eval.")
    plans, loaded = list[EvalPlan](), dict[str, EvalPlan]()
    models = Counter(taskset for taskset, _ in {(each.taskset, each.config.model) for each in among or specs})
    for eval_id, spec in zip(ids or count(1), specs, strict=False):
        apart_from_the_model = (
            to_json_text(without(to_table(spec.config), *_OF_THE_MODEL)) if specs[1:] else ""
        )
        try:
            if alike := loaded.get(apart_from_the_model):
                plans.append(_for_another_model(alike, spec, eval_id))
            else:
                tasks = stack.enter_context(closing(TaskCache(system_prompt_of(spec.config))))
                plan = plan_eval(spec, tasks, calls, eval_id, is_compared=models[spec.taskset] > 1)
                if reads_baselines and calls != "none" and baseline_judges_in(spec.config.taskset):
                    from vftui.engine.plan.baselines import read_baselines  # Slow, and few runs need it.

                    plan = replace(plan, baselines=read_baselines(stack, plan.spec, tasks))
                plans.append(plan)
                is_plain = plan.config.harness.id == "null" and not plan.env
                if plan.taskset._vftui_is_only_data and is_plain:
                    loaded[apart_from_the_model] = plan
        except InputError as error:
            if not specs[1:]:
                raise
            raise InputError(f"eval {spec.full_name}: {error}") from error
        if (rollouts := sum(len(plan.tasks) * plan.config.num_rollouts for plan in plans)) > _MOST_ROLLOUTS:
            raise InputError(
                f"that is {rollouts:,} rollouts, and a run holds at most {_MOST_ROLLOUTS:,}. Lower -n or -r."
            )
    return plans


def plan_eval(
    spec: EvalSpec, tasks: TaskCache, calls: Calls, eval_id: int = 1, is_compared: bool = False
) -> EvalPlan:
    """Load the eval's tasks into `tasks`, and check each against every agent."""
    config, taskset = spec.config, build_taskset(spec.config)
    if note_comparison := getattr(config.taskset, "_vftui_note_comparison", None):
        note_comparison(is_compared)
    boots = calls != "judges" and config.executor.type != "server"
    env = build_env(config, taskset)

    def fit_agents() -> dict[str, AgentPlanner]:
        found = {}
        for name, own in role_configs(config).items():
            with naming_role(name if env else None):
                found[name] = AgentPlanner(own, taskset, boots)
        return found

    planners, given_the_task = fit_agents(), roles_declared_in(env, "RUN_ON_THE_TASK")
    task_types: list[type[AnyTask]] = []
    group_types: set[str] = set()

    def check(task: AnyTask) -> None:
        nonlocal config, planners
        if not task_types and (changed := with_harness_for(config, task, taskset)) is not config:
            config = changed
            planners = fit_agents()
        if type(task) not in task_types:
            task_types.append(type(task))
            check_handlers(task)
            if env and has_group_rewards(task) and not env.SCORES_GROUPS:
                raise InputError(
                    f"{type(task).__name__} has a group reward, which {type(env).__name__} would not call. "
                    'Compare the traces in its finalize, or set env.id = "best-of-n".'
                )
            if not env and has_group_rewards(task):
                group_types.add(name := type(task).__name__)
                if calls != "none" and config.num_rollouts < 2:
                    raise InputError(
                        f"{name} has a group reward, which compares a task's rollouts. Set -r to 2 or more."
                    )
        for judge in task.plugged_judges():
            judge.check(task.data)
        if env:
            with explaining(env):
                env.check(task)
        for name, planner in planners.items():
            if not env:
                planner.check(task)
            elif name in given_the_task:
                with explaining(env):
                    own = env.task_for(name, task)
                with naming_role(name):
                    planner.check(own)
            else:
                planner.note_possible_task(task)

    notices = config.notices if calls != "none" else []
    of_the_harness = taskset._vftui_harness_notice
    for notice in (each for each in notices if each != of_the_harness):
        log.warning("%s", notice)
    tasks.fill(taskset, config, check)
    roles = config.env.roles.values() if config.env else [AgentConfig()]
    if of_the_harness in notices and config.harness.id == "null" and not all(role.harness for role in roles):
        log.warning("%s", of_the_harness)
    if config.select and config.select.from_run and (found := config.select.found):
        if found.where:
            log.warning(
                "these tasks were chosen from %s by '%s', so the mean is not that of the whole taskset.",
                found.name,
                found.where,
            )
    elif config.num_tasks is not None and len(tasks) < config.num_tasks:
        log.warning("asked for %d tasks, but the taskset has %d.", config.num_tasks, len(tasks))
    found_judges = taskset._vftui_found_judges() if calls == "all" else ()
    agents = {}
    for name, planner in planners.items():
        with naming_role(name if env else None):
            if name in roles_declared_in(env, "INTERACTS_WITH"):
                planner.checks.check_resume(f"{type(env).__name__} talks to it turn by turn")
            agents[name] = AgentPlan(
                name=name,
                config=planner.finish(),
                harness=planner.harness,
                runtimes=planner.runtimes,
                planner=planner,
            )
    return EvalPlan(
        id=eval_id,
        spec=replace(spec, config=config if env else agents[AGENT].config),
        taskset=taskset,
        tasks=tasks,
        task_types=task_types,
        group_types=group_types,
        shared_tools=next(iter(planners.values())).checks.shared_tools,
        agents=agents,
        env=env,
        found_judges=found_judges,
    )


def _for_another_model(plan: EvalPlan, spec: EvalSpec, eval_id: int) -> EvalPlan:
    """An eval that differs from a planned one only in its model, and so need not load the tasks again."""
    for notice in spec.config.notices:
        log.warning("%s", notice)
    config = plan.config.model_copy(update={key: getattr(spec.config, key) for key in _OF_THE_MODEL})
    agents = {AGENT: replace(plan.agent, config=config)}
    return replace(plan, id=eval_id, spec=replace(spec, config=config), agents=agents)


def system_prompt_of(config: RunConfig) -> str | None:
    return read_system_prompt(config.system_prompt_file) if config.system_prompt_file else None


def _endpoints(config: RunConfig, of_agents: list[Endpoint]) -> list[Endpoint]:
    return [
        *of_agents,
        *(judge_endpoint(judge, config) for judge in config.judge_configs),
    ]
