"""One search for a better system prompt: its trials, its limits and its ending."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import closing, suppress
from importlib.util import find_spec
from pathlib import Path

from vftui.analysis.export.records import attempts
from vftui.analysis.summary import Summary
from vftui.config.run import GepaConfig, RunConfig
from vftui.config.select import SelectConfig, TaskMatch
from vftui.core.errors import InputError, missing_extra
from vftui.core.files import write_atomic
from vftui.core.text import Json
from vftui.core.timing import Phase
from vftui.engine.create import new_run_path
from vftui.engine.engine import Watch
from vftui.engine.open import StartupCallbacks
from vftui.engine.plan.task_cache import TaskCache
from vftui.store.reader import RunReader
from vftui.store.rows import StoredAttempt
from vftui.store.run_folders.folder import RunFolder
from vftui.training.gepa.outcome import Candidate, Outcome
from vftui.training.gepa.reflection import reflection_config, shown_to_reflection
from vftui.training.gepa.splits import Example, split_tasks
from vftui.training.gepa.trials import TrialRunner

OnTrial = Callable[["Search", str, Summary], None]


class _Stopped(Exception):
    """Ends the search. The reason is in the gate's stop."""


class Search:
    """Evaluates the prompts that GEPA proposes, within the search's limits, and keeps the outcome."""

    def __init__(
        self, config: RunConfig, callbacks: StartupCallbacks, watch: Watch, on_trial: OnTrial
    ) -> None:
        """Check the config and split the tasks, before anything is written or paid for."""
        if not find_spec("gepa"):
            raise missing_extra("gepa", "vftui gepa")
        if config.env:
            raise InputError(
                f"vftui gepa cannot search for the prompt of an env ({', '.join(config.env.roles)}), whose own code "
                "decides what each role is told. Compare prompts with `vftui run` and [vary]."
            )
        self.settings = config.gepa or GepaConfig()
        self._on_trial = on_trial
        self._config = config
        self._reflection = reflection_config(config, self.settings)
        with closing(TaskCache()) as tasks:
            self.splits = split_tasks(config, self.settings, tasks)
        self.minibatch = min(self.settings.reflection_minibatch_size, len(self.splits.train))
        self._round = (2 * self.minibatch + self.settings.num_val) * config.num_rollouts
        least = self._round + self.settings.num_val * config.num_rollouts
        if self.settings.max_total_rollouts < least:
            raise InputError(
                f"gepa.max_total_rollouts is {self.settings.max_total_rollouts:,}, but trying even one new "
                f"prompt takes {least:,}. Raise it, or lower gepa.num_val."
            )
        self._trials = TrialRunner(config, _new_folder(config), callbacks, watch)
        self.outcome = Outcome(self._trials.folder, self._trials.spend)
        self._numbers: dict[str, int] = {}

    async def run(self) -> None:
        from vftui.training.gepa.adapter import optimise

        try:
            await optimise(self, self._config.seed)
        except _Stopped:
            pass
        except BaseException as error:
            if not self.outcome.rollouts:
                self._discard()
                raise
            if not isinstance(error, InputError):
                raise
            self._trials.gate.halt("bad_input", str(error))
        finally:
            await self._trials.clients.close()
        self.outcome.stop = self._trials.gate.stop
        self.outcome.save()

    async def evaluate(self, batch: list[Example], prompt: str) -> list[tuple[float, Json]]:
        """Run the batch with a prompt. Returns each example's score, and its worst rollout for the reflection model."""
        outcome, number = self.outcome, self._number(prompt)
        kind = "validation" if any(batch[0] is held for held in self.splits.validation) else "train"
        # The library fills a short batch up with repeats.
        keys = dict(sorted((example.place, example.key) for example in batch))
        selected = {
            "select": SelectConfig(include=TaskMatch(idx=list(map(str, keys)))),
            "system_prompt_file": self._file_of(number),
            "shuffle": False,
        }
        config = self._config.model_copy(update=selected | dict.fromkeys(("num_tasks", "fail_under", "gepa")))
        summary = await self._trial(config, kind, list(keys.values()))
        outcome.rollouts += summary.rollouts.total
        outcome.errors += summary.rollouts.errored + summary.rollouts.cancelled
        if summary.run.status != "finished":
            raise _Stopped
        rewards, shown = self._read(summary)
        outcome.floor = min([outcome.floor, *(r for own in rewards.values() for r in own if r is not None)])
        if kind == "validation":
            self._add_candidate(number, prompt, summary, [r for own in rewards.values() for r in own])
        self._on_trial(self, f"prompt {number}, {kind}", summary)
        tasks = {place: task_id for task_id, place in enumerate(keys)}
        return [(outcome.score(rewards[tasks[e.place]]), shown[tasks[e.place]]) for e in batch]

    async def reflect(self, question: str) -> str:
        taskset = self._reflection.taskset.model_copy(update={"question": question})
        summary = await self._trial(self._reflection.model_copy(update={"taskset": taskset}), "reflection")
        with RunReader(RunFolder(Path(summary.run.path))) as reader:
            (attempt,) = attempts(reader)
        if not attempt.row.reward:
            why = attempt.row.error.message if attempt.row.error else attempt.row.stop_condition
            self._trials.gate.halt("reflection_failed", f"the reflection model gave no prompt ({why}).")
            raise _Stopped
        return attempt.trace.last_reply

    async def is_done(self) -> bool:
        """Whether to stop before the next round. A round begins only if its new prompt could still be validated."""
        outcome, gate, best = self.outcome, self._trials.gate, self.outcome.best
        if best and outcome.score(best.rewards) >= self.settings.perfect_score:
            gate.halt("perfect_score", "a prompt has reached gepa.perfect_score.")
        elif outcome.rollouts + self._round > self.settings.max_total_rollouts:
            gate.halt("max_total_rollouts", "gepa.max_total_rollouts leaves no room for another prompt.")
        return gate.stop is not None

    async def _trial(self, config: RunConfig, kind: str, keys: list[str] | None = None) -> Summary:
        if self._trials.gate.stop:
            raise _Stopped
        return await self._trials.run(config, kind, keys)

    def _read(self, summary: Summary) -> tuple[dict[int, list[float | None]], dict[int, Json]]:
        rewards: defaultdict[int, list[float | None]] = defaultdict(list)
        shown: dict[int, Json] = {}
        with RunReader(RunFolder(Path(summary.run.path))) as reader:
            for attempt in attempts(reader):
                _check_has_reward(attempt)
                task_id, reward = attempt.row.task_id, attempt.row.reward
                scored = [earlier for earlier in rewards[task_id] if earlier is not None]
                if task_id not in shown or (
                    reward is not None and all(reward < earlier for earlier in scored)
                ):
                    shown[task_id] = shown_to_reflection(attempt, self.settings.reflection_columns)
                rewards[task_id].append(reward)
        return rewards, shown

    def _add_candidate(self, number: int, prompt: str, summary: Summary, rewards: list[float | None]) -> None:
        if not summary.rollouts.scored:
            why = f": {summary.errors[0].example}" if summary.errors else "."
            self._trials.gate.halt(
                "nothing_scored", f"no validation rollout of prompt {number} was scored{why}"
            )
            raise _Stopped
        self.outcome.candidates.append(Candidate(number, prompt, summary, rewards))
        self.outcome.save()

    def _number(self, prompt: str) -> int:
        if prompt not in self._numbers:
            self._numbers[prompt] = len(self._numbers)
            write_atomic(self._file_of(self._numbers[prompt]), f"{prompt}\n")
        return self._numbers[prompt]

    def _file_of(self, number: int) -> Path:
        return self.outcome.folder / "prompts" / f"{number}.txt"

    def _discard(self) -> None:
        """Remove the folder of a search in which nothing ran, since it would be in the way of the next try."""
        with suppress(OSError):
            self._file_of(0).unlink()
            self._file_of(0).parent.rmdir()
            self.outcome.folder.rmdir()


def _check_has_reward(attempt: StoredAttempt) -> None:
    if attempt.row.phase is Phase.SUCCESS and attempt.row.reward is None:
        raise InputError(
            "the tasks give no reward, so no prompt is better than another. Add a reward or a judge."
        )


def _new_folder(config: RunConfig) -> Path:
    folder = (config.output_dir or Path(f"{new_run_path(config)}-gepa")).absolute()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder. Choose another -o.")
    return folder
