"""Runs one step's verifier, in the agent's container or in one of its own, and reads its reward files."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from functools import partial
from statistics import fmean

from vftui.core.aio import in_thread
from vftui.core.clock import time_limit
from vftui.core.errors import SandboxError, TaskError
from vftui.core.traces.trace import finite
from vftui.runtimes.artifacts.archives import unpack
from vftui.runtimes.base import Runtime
from vftui.runtimes.placement import RuntimeNeeds
from vftui.tasksets.harbor.containers import Shell, prepare_container, verifier_needs, with_setups_network
from vftui.tasksets.harbor.data import HarborData
from vftui.tasksets.harbor.format.folder import ContainerSpec, TaskFolder, TaskStep
from vftui.tasksets.harbor.format.variables import expand_env
from vftui.tasksets.harbor.grading import artifacts
from vftui.tasksets.harbor.grading.start_failures import StartFailure, find_start_failure

Scores = dict[str, float]
Staging = Callable[[Runtime], Awaitable[object]]
"""The task's own last touch to a separate verifier's container."""

_CLEAR = """
mkdir -p /logs/verifier && cd /logs/verifier && chmod 777 . && rm -rf reward.json reward.txt test-stdout.txt
"""
_OUTPUT = "/logs/verifier/test-stdout.txt"
_SHOW_FILE = '[ ! -f "$1" ] || cat "$1"'
_SHOW_REWARD = """
for name in reward.json reward.txt; do
  if [ -f "/logs/verifier/$name" ]; then echo $name; exec cat "/logs/verifier/$name"; fi
done
"""
# Both ends of each file, since a report says what it is at its start, and a runner's log sums up at its end.
_SHOW_SCRIPT_AND_FILES = r"""
[ -f /tests/test.sh ] && head -c 65536 /tests/test.sh
printf '\000'
count=0
for file in /logs/verifier/* /logs/verifier/*/*; do
  case $file in */test-stdout.txt|*/reward.json|*/reward.txt) continue;; esac
  [ $((count += 1)) -le 40 ] || break
  [ -f "$file" ] && { head -c 32768 "$file"; echo; tail -c 8192 "$file"; echo; }
done 2> /dev/null
exit 0
"""


class TestsDidNotStart(Exception):
    """A verifier wrote a reward of 0 or none, and its output shows that it ran no test."""

    def __init__(self, verifier: str, failure: StartFailure, scores: Scores) -> None:
        super().__init__(f"the {verifier} could not start its tests: {failure}")
        self.failure = failure
        self.scores = scores


def how_to_grade_again(step: TaskStep, data: HarborData) -> str:
    if step.name in data.steps[:-1]:
        return "Once that is mended, `vftui resume RUN` replays the steps so far and goes on with the rest"
    return (
        "Once that is mended, `vftui regrade RUN` grades it again with no new model call. "
        "So does `vftui resume RUN`, as long as the stored replies fit"
    )


def read_scores(file_name: str, text: str, reward_key: str) -> Scores:
    """What a reward file holds. The reward is under `reward_key`; anything unclear is an error."""
    if not (text := text.removeprefix("\ufeff").strip()):
        raise TaskError(f"the verifier's {file_name} is empty")
    is_json = file_name.endswith(".json")
    try:
        found = json.loads(text, object_pairs_hook=_no_repeats) if is_json else {reward_key: float(text)}
    except (ValueError, RecursionError) as error:
        raise TaskError(f"the verifier's {file_name} cannot be read: {str(error)[:200]}") from None
    if not isinstance(found, dict) or not found:
        raise TaskError(
            f'the verifier\'s {file_name} holds {text!r:.80}, and not an object like {{"reward": 1}}'
        )
    scores = {name: finite(f"{name!r:.80} in {file_name}", value) for name, value in found.items()}
    if reward_key in scores:
        return scores
    if len(scores) == 1 and reward_key == "reward":
        return {reward_key: next(iter(scores.values())), **scores}
    raise TaskError(
        f"the verifier's {file_name} has no '{reward_key}'. "
        f"Set taskset.reward_key to the one that is the reward: {', '.join(scores):.200}"
    )


def _no_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("it has the same key twice")
    return found


def falls_short(scores: Scores, least: float | Mapping[str, float] | None, reward_key: str) -> bool:
    if least is None:
        return False
    bars = least if isinstance(least, Mapping) else {reward_key: least}
    return any(name not in scores or scores[name] < bar for name, bar in bars.items())


def combined(steps: Sequence[Scores], strategy: str) -> Scores:
    """The steps' scores as one set. As in Harbor, a key that a step leaves out counts as 0; the reward never is."""
    if strategy == "final":
        return steps[-1]
    names = dict.fromkeys(name for scores in steps for name in scores)
    return {name: fmean(scores.get(name, 0.0) for scores in steps) for name in names}


async def grade(
    shell: Shell, task: TaskFolder, step: TaskStep, data: HarborData, stage_verifier: Staging
) -> Scores:
    """Run a step's verifier. Raises TestsDidNotStart for a 0, or a lack of reward, that no test gave."""
    await shell.runtime.log_failures()
    for hook in step.collect:
        result = await shell.run(hook.command, hook.user, hook.timeout_sec or None)
        if result.exit_code or result.timed_out:
            shell.log(step.label("collect"), f"`{hook.command}`: {shell.summary(result)}")
    await artifacts.keep_collected(shell.runtime, step, data.options)
    if step.verifier_container:
        return await _grade_separately(shell, task, step, step.verifier_container, data, stage_verifier)
    return await _verify(shell, step, data, has_tests=False)


async def _grade_separately(
    shell: Shell,
    task: TaskFolder,
    step: TaskStep,
    container: ContainerSpec,
    data: HarborData,
    stage_verifier: Staging,
) -> Scores:
    results = await artifacts.collect(shell, data, step)
    needs, options = verifier_needs(task, step, container, data), data.options
    limit = options.limit(container.settings.build_timeout_sec, options.build_timeout_multiplier)
    async with AsyncExitStack() as stack:
        runtime = await start_sibling(shell, f"verifier{task.steps.index(step)}", needs, limit, stack)
        separate = Shell(runtime, task.path, options)
        await prepare_container(separate, container, step.verifier_user)
        if results:
            await unpack(runtime, results)
        async with with_setups_network(runtime):
            await stage_verifier(runtime)
        return await _verify(separate, step, data, container.has_tests)


async def start_sibling(
    shell: Shell, name: str, needs: RuntimeNeeds, limit: float | None, stack: AsyncExitStack
) -> Runtime:
    """Start a fresh container to grade in, which lasts as long as `stack`."""
    try:
        async with time_limit(limit):
            return await stack.enter_async_context(shell.runtime.sibling(name, needs))
    except TimeoutError:
        raise SandboxError(
            f"the verifier's container did not start in {limit:g}s. Raise taskset.build_timeout_multiplier"
        ) from None


async def _verify(shell: Shell, step: TaskStep, data: HarborData, has_tests: bool) -> Scores:
    options, verifier = data.options, step.label("verifier")
    await shell.run_script("clear old reward files", _CLEAR)
    if has_tests:
        await shell.run_script("find /tests/test.sh in the verifier's image", "chmod +x /tests/test.sh")
    else:
        await shell.upload(step.tests, "/tests", "test.sh")
    env = expand_env(data.verifier_env | step.verifier_env, options.allow_env)
    limit = options.limit(step.verifier_seconds, options.verifier_timeout_multiplier)
    async with artifacts.keeping_logs(shell.runtime, step, options), with_setups_network(shell.runtime):
        result = await shell.run(f"/tests/test.sh > {_OUTPUT} 2>&1", step.verifier_user, limit, env)
    output = shell.masked(
        await shell.run_script("read the verifier's output", _SHOW_FILE, _OUTPUT) + result.stderr
    )
    shell.log(verifier, output)
    if result.timed_out:
        raise TaskError(
            f"the {verifier} timed out after {limit:g}s. Raise taskset.verifier_timeout_multiplier"
        )
    file_name, _, text = (await shell.run_script("read the reward", _SHOW_REWARD)).partition("\n")
    if not file_name:
        if failure := await _start_failure(shell, output, has_reward=False):
            raise TestsDidNotStart(verifier, failure, {options.reward_key: 0.0})
        raise TaskError(
            f"the {verifier} exited with {result.exit_code} and wrote no reward.json or reward.txt "
            f"in /logs/verifier. {output[-500:]}".strip()
        )
    scores = read_scores(file_name, text, options.reward_key)
    if scores[options.reward_key] <= 0 and (failure := await _start_failure(shell, output, has_reward=True)):
        raise TestsDidNotStart(verifier, failure, scores)
    return scores


async def _start_failure(shell: Shell, output: str, has_reward: bool) -> StartFailure | None:
    both = await shell.run_script("read the verifier's reports", _SHOW_SCRIPT_AND_FILES)
    script, _, files = shell.masked(both).partition("\0")
    return await in_thread(partial(find_start_failure, script, output, files, has_reward))
