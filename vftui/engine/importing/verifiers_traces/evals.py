"""Gathers verifiers' episodes into evals, and takes the mean that verifiers shows for each."""

import math
from collections import Counter

from vftui.core.formatting import count_of
from vftui.core.text import Json, flatten
from vftui.engine.importing.records import ImportedEval
from vftui.engine.importing.verifiers_traces.lines import EpisodePart, TracePart
from vftui.engine.importing.verifiers_traces.traces import rewards_of
from vftui.plugins.registry import short_name

_OUT_OF_TIME = "{} in which setup, finalizing or scoring ran out of time (an error here)"
_IN_A_FAILURE = "{} from episodes that failed (an error here)"
_NO_REWARD = "{} with no reward, as 0"


class EnvEval:
    """The episodes of one env in which each role has the same model, harness and sampling."""

    def __init__(self, env: str, task_type: str, config: Json) -> None:
        named, model = env.rpartition("+")[2] or flatten(config).get("taskset.id"), config.get("model")
        self.imported = ImportedEval(
            taskset=short_name(named) if isinstance(named, str) and named else task_type,
            model=model if isinstance(model, str) else None,
            # Under the name `env`, the whole table would be hidden as environment variables are.
            config={"environment" if key == "env" else key: value for key, value in config.items()},
        )
        self._env = env
        self._roles: Json = {}
        self._has_its_agent = False
        self._means = {True: _Mean(), False: _Mean()}
        """Those of the traces that are trainable, and of the episodes that have none."""
        self._has_a_trainable = False

    def fits(self, episode: EpisodePart) -> bool:
        roles = _roles_in(episode).items()
        return episode.env == self._env and all(self._roles.get(name, each) == each for name, each in roles)

    def add(self, episode: EpisodePart) -> None:
        self._roles |= _roles_in(episode)
        if episode.traces and not self._has_its_agent:
            main, own = max(episode.traces, key=lambda each: each.trainable), self.imported
            own.model, own.sampling = main.model or own.model, main.sampling or {}
            own.harness, own.runtime = main.harness, main.runtime
            self._has_its_agent = main.trainable and main.runtime is not None
        self._add_to_mean(episode)

    def _add_to_mean(self, episode: EpisodePart) -> None:
        """Add an episode to the mean that verifiers would show: over the trainable traces, or all if there is none."""
        trainable = [each for each in episode.traces if each.trainable]
        self._has_a_trainable |= bool(trainable)
        self._means[bool(trainable)].add(episode, trainable or episode.traces)
        shown = self._means[self._has_a_trainable]
        left_out = self._has_a_trainable and self._means[False].scored_episodes
        also = f" It leaves out {count_of(left_out, 'episode')} with no trainable role." * bool(left_out)
        self.imported.reported_mean, self.imported.mean_rule = shown.value, (shown.rule + also).strip()


class _Mean:
    """The mean reward of some traces as verifiers takes it: over each that has no error."""

    def __init__(self) -> None:
        self.scored_episodes = 0
        self._reward, self._traces = 0.0, 0
        self._left_out_here = Counter[str]()
        self._traces_an_episode: set[int] = set()

    def add(self, episode: EpisodePart, traces: list[TracePart]) -> None:
        counted = [each for each in traces if not each.has_failed]
        for trace in counted:
            weighted = [math.prod(pair) for pair in rewards_of(trace).values() if pair]
            self._reward, self._traces = self._reward + sum(weighted), self._traces + 1
            if trace.timed_out_outside_the_agent:
                self._left_out_here[_OUT_OF_TIME] += 1
            elif not (episode.ok and weighted):
                self._left_out_here[_NO_REWARD if episode.ok else _IN_A_FAILURE] += 1
        if episode.ok and counted:
            self.scored_episodes += any(each.rewards for each in counted)
            self._traces_an_episode.add(len(counted))

    @property
    def value(self) -> float | None:
        return self._reward / self._traces if self._traces else None

    @property
    def rule(self) -> str:
        kinds = [kind.format(count_of(count, "trace")) for kind, count in self._left_out_here.items()]
        counts = f"verifiers also counts {' and '.join(kinds)}." * bool(kinds)
        weighs = "Its mean is over traces, and this one over episodes." * (len(self._traces_an_episode) > 1)
        return f"{counts} {weighs}".strip()


def _roles_in(episode: EpisodePart) -> Json:
    return {each.role: [each.model, each.harness, each.sampling] for each in reversed(episode.traces)}
