"""Replays one rollout up to a turn and lets the model go on from there, as a new run."""

import shlex
from contextlib import AsyncExitStack
from dataclasses import asdict

from vftui.config.evals.specs import EvalSpec
from vftui.config.reading.aliases import peek
from vftui.config.select import SelectConfig, TaskMatch
from vftui.control.launch import EngineSpec
from vftui.core.calls import ModelCall
from vftui.core.errors import InputError
from vftui.core.formatting import count_of
from vftui.core.interventions import Intervention
from vftui.core.messages import AssistantMessage
from vftui.core.secrets import redact
from vftui.core.timing import Phase, Span, Timing
from vftui.core.traces.graph import main_replies
from vftui.engine.derived.base import DerivedRun, asks_the_same, refuse_unplayable
from vftui.engine.derived.copying import TraceCopy
from vftui.engine.plan.from_run import place_of
from vftui.engine.plan.plan import EvalPlan, check_endpoints, plan_evals
from vftui.plugins.registry import short_name
from vftui.store import lifecycle
from vftui.store.reader import RunReader
from vftui.store.rows import EvalInfo, ForkPoint, RunInfo, rollout_name
from vftui.store.writer import Writer


class ForkedRun(DerivedRun):
    """A run of one task. Each of its rollouts starts with the same first turns of another run's rollout."""

    def __init__(self, spec: EngineSpec, source: str) -> None:
        super().__init__(spec, source)
        self._turn, self._say = spec.turn, spec.say

    async def plan(self, stack: AsyncExitStack) -> list[EvalPlan]:
        if words := self._arguments.words:
            raise InputError(f"fork takes a run, a rollout's id and --KEY VALUE settings, not '{words[0]}'.")
        with RunReader(self._source.only(self._spec.evals)) as chosen:
            chosen.info().refuse_if_imported("forked")
            self._row = row = chosen.rollout_named(self._spec.rollout)
        whole = self.open_source(stack)
        if whole.served:
            raise InputError(
                f"{whole.path} was made by `vftui serve`, so only its client can ask for a rollout."
            )
        stored = whole.only(row.eval_id).evals[0]
        refuse_unplayable("fork", stored)
        if stored.config.get("env"):
            raise InputError(
                f"cannot fork the eval {stored.name}: it has an env, and a fork goes on from one agent's turn. "
                f"To sample one afresh: vftui resume {shlex.quote(whole.path)} --retry {row.name}"
            )
        turns = self._check_turn()
        spec = self._load(whole, stored)
        check_endpoints(spec.config)
        [plan] = plan_evals(stack, [spec])
        if not asks_the_same(self._old.task(row.task_id).data, plan.tasks.entry(0)):
            raise InputError(f"the prompt of task {row.task_ref} has changed, so its replies no longer fit.")
        self._check_limits(plan, stored)
        point = ForkPoint(
            run=whole.id,
            path=str(self._source.path),
            uid=whole.uid,
            rollout=row.name,
            attempt=row.attempt,
            turn=self._turn,
            turns=turns,
            say=self._say and redact(self._say),
            model=stored.model,
            reward=row.reward,
        )
        self.origin = {"forked_from": asdict(point)}
        self._is_another_endpoint = (stored.model, stored.config["client"].get("base_url")) != (
            plan.config.model,
            plan.config.client.base_url,
        )
        return [plan]

    async def fill(self, writer: Writer, plans: list[EvalPlan]) -> None:
        await super().fill(writer, plans)
        ids, ref = list(self.new_rollouts(plans, 1)), str(plans[0].tasks.entry(0).idx)
        for number, rollout_id in enumerate(ids):
            copy = self.copy_of(self._row)
            self._cut(copy.traces[0])
            if self._is_another_endpoint:
                _drop_reasoning(copy.traces[0])
            else:
                copy.read_bodies()
            copy.move_work_folder(self.uid, rollout_name(1, ref, number))
            copy.write(writer, rollout_id, Phase.RUNNING)
            await writer.transact()
        await writer.transact(*lifecycle.requeue(ids))

    def _check_turn(self) -> int:
        """Refuse a turn from which nothing can go on. Returns how many the rollout has."""
        row = self._row
        trace = self._old.attempt(row.id, row.attempt).trace
        turns = len(main_replies(trace.nodes))
        has_ended = trace.stop_condition == "agent_completed" and turns > 0
        last = turns - has_ended
        if not 0 <= self._turn <= last:
            ended = ", and its agent ended with the last" if has_ended else ""
            raise InputError(
                f"rollout {row.name} has {count_of(turns, 'turn')}{ended}. --turn is how many of the model's "
                f"replies to keep, from 0 to {last}."
            )
        if self._say is not None and not self._say.strip():
            raise InputError("--say is empty. Give it a message, or leave it out.")
        return turns

    def _check_limits(self, plan: EvalPlan, stored: EvalInfo) -> None:
        """Refuse a harness, a seed or a limit on turns with which the kept replies cannot go on."""
        if self._turn and short_name(plan.config.harness.id) != short_name(stored.config["harness"]["id"]):
            raise InputError("the kept replies were made for another harness. Change it only with --turn 0.")
        whole = self.copy_of(self._row)
        if self._turn:
            whole.refuse_seed_from_run()
        self._cut(copy := whole.traces[0])
        if (limit := plan.config.max_turns) and copy.trace.num_turns >= limit:
            raise InputError(
                f"max_turns is {limit}, which the kept replies use up. Raise it, as with --max-turns {limit * 2}."
            )

    def _load(self, whole: RunInfo, stored: EvalInfo) -> EvalSpec:
        """The eval of the rollout, narrowed to its task, with the fork's model and number of rollouts."""
        if taken := [key for key in ("num_tasks", "select", "shuffle") if peek(self._flags, key) is not None]:
            raise InputError(f"a fork runs the task of its rollout, so it takes no {taken[0]}.")
        spec = self._spec_for_the_model(whole, stored)
        config = spec.config
        if "num_rollouts" not in self._flags:
            config.num_rollouts = 1
        if "fail_under" not in self._flags:
            config.fail_under = None
        place = place_of(config, self._source.only([stored.id]), self._row.task_id)
        if place is None:
            raise InputError(
                f"the taskset no longer has task {self._row.task_ref} of {shlex.quote(whole.path)}, or has changed it."
            )
        config.select = SelectConfig(include=TaskMatch(idx=[str(place)]))
        config.num_tasks, config.shuffle = None, False
        self.set_run_keys([spec])
        return spec

    def _spec_for_the_model(self, whole: RunInfo, stored: EvalInfo) -> EvalSpec:
        """The eval for the fork's model. A new model is added as `resume --add-model` adds one."""
        model = self._spec.add_models[0] if self._spec.add_models else stored.model_name
        if model == stored.model_name:
            return self.saved_specs(whole, [stored.id])[stored.id - 1]
        place = model, stored.taskset, stored.variant
        if known := [
            each.id for each in whole.evals if (each.model_name, each.taskset, each.variant) == place
        ]:
            return self.saved_specs(whole, known)[known[0] - 1]
        return self.saved_specs(whole, [stored.id], model)[-1]

    def _cut(self, copy: TraceCopy) -> None:
        """Cut a trace back to the kept replies and those of their subagents, and add the fork's own message."""
        trace, turn = copy.trace, self._turn
        first_dropped = [*main_replies(trace.nodes), len(trace.nodes)][turn] if turn else 0
        end = max((at + 1 for at in range(first_dropped) if trace.nodes[at].sampled), default=0)
        del trace.nodes[end:]
        later = (
            call.number for call in copy.calls if call.role == "agent" and (call.prompt_node or 0) >= end
        )
        until, scoring = min(later, default=len(copy.calls)), trace.timing.scoring.start

        def is_kept(call: ModelCall) -> bool:
            if call.role == "agent":
                has_failed_before = call.error is not None and (call.prompt_node or 0) < end
                return has_failed_before or (call.node is not None and call.node < end)
            is_of_scoring = scoring and (call.time.start or 0) >= scoring
            return turn > 0 and call.number < until and not is_of_scoring

        copy.calls = list(filter(is_kept, copy.calls))
        trace.interventions = [
            each for each in trace.interventions if (each.node or 0) < end and _comes_before(each, turn)
        ]
        if self._say:
            trace.interventions.append(Intervention(kind="say", turn=turn, text=self._say))
        was, ended = trace.timing, trace.nodes[-1].timestamp if trace.nodes else None
        trace.timing = Timing()
        if ended:
            trace.timing = Timing(boot=was.boot, setup=was.setup, running=Span(was.running.start, ended))
        trace.stop_condition, trace.errors, trace.logs = None, [], []


def _comes_before(done: Intervention, turn: int) -> bool:
    """Whether an intervention came before the last kept reply's calls ran. A decision on one of them did."""
    awaited = done.kind in ("allow", "deny") or (done.kind == "shell" and bool(done.detail["withheld"]))
    return done.turn < turn + awaited


def _drop_reasoning(copy: TraceCopy) -> None:
    """Remove the replies' reasoning, since another model or endpoint would refuse it if signed or encrypted."""
    plain = {"reasoning_content": None, "provider_state": None}
    for node in copy.trace.nodes:
        if isinstance(node.message, AssistantMessage):
            node.message = node.message.model_copy(update=plain)
    for call in copy.calls:
        if call.reply and call.role == "agent":
            call.reply = call.reply.model_copy(update=plain)
