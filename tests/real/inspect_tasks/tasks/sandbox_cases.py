"""Samples that each use their sandbox in one way. A sample's id is its prompt, and names its check."""

from contextlib import suppress

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash, bash_session, text_editor
from inspect_ai.util import sandbox
from inspect_ai.util._sandbox import self_check
from inspect_ai.util._sandbox.limits import override_max_exec_output_size

# The first need a second user, and the others wait for seconds.
LEFT_OUT = ("_user", "timeout_kills")


async def passes(*command, **options):
    return (await sandbox().exec(list(command), **options)).success


async def conformance(reply):
    for name in self_check.__all__:
        if not any(word in name for word in LEFT_OUT):
            await getattr(self_check, name)(sandbox())
    return len(self_check.__all__) > 30


async def long_output(reply):
    with override_max_exec_output_size(1000):
        return (await sandbox().exec(["seq", "5000"])).stdout == "".join(f"{n}\n" for n in range(4801, 5001))


async def partial_output(reply):
    try:
        await sandbox().exec(["sh", "-c", "echo begun; sleep 600"], timeout=3)
    except TimeoutError as error:
        return error.truncated_output in ("begun\n", None) and error.reason == "command"


async def files_and_setup(reply):
    return await sandbox().read_file("copy.txt") == "given"


async def editor_and_session(reply):
    return await sandbox().read_file("/tmp/made.txt") == "edited\nand typed\n"


async def remote(reply):
    return (await sandbox().exec_remote(["echo", "far"], stream=False)).stdout == "far\n"


async def no_network(reply):
    devices = (await sandbox().exec(["cat", "/proc/net/dev"])).stdout.splitlines()[2:]
    return [line.split(":")[0].strip() for line in devices] == ["lo"] and not await passes("ls", __file__)


async def missing_program(reply):
    with suppress(Exception):
        return await passes("absent-runner", "-c", reply)
    return False


async def missing_in_a_shell(reply):
    return await passes("bash", "-c", "cd /tmp && timeout 5 absent-runner tests")


async def missing_in_a_script(reply):
    await sandbox().write_file("test.sh", "echo testing\nabsent-runner\n")
    return await passes("sh", "test.sh")


async def models_typo(reply):
    return await passes("bash", "-c", f"cd /tmp && {reply}")


async def models_program(reply):
    return await passes(*reply.split())


async def unbuilt_solution(reply):
    return await passes("./solution")


async def has_python(reply):
    return await passes("python", "-V")


removed_program = has_python


async def installed_package(reply):
    return await passes("python", "-S", "-c", "import inspect_ai")


async def unwritten_module(reply):
    return await passes("python", "-c", "import the_solution")


async def other_user(reply):
    with suppress(Exception):
        await passes("id", user="postgres")
    return False


async def dead_runtime(reply):
    with suppress(Exception):
        await passes("python", "-c", "held = b'x' * (900 << 20); import time; time.sleep(60)")
    return False


async def connection(reply):
    return bool(await sandbox().connection())


@scorer(metrics=[accuracy()])
def check():
    async def score(state, target):
        return Score(value=bool(await globals()[state.sample_id](state.output.completion)))

    return score


@task
def cases(names, kind="docker"):
    extras = {
        "files_and_setup": {"files": {"in/given.txt": "given"}, "setup": "cp in/given.txt copy.txt"},
        "failed_setup": {"setup": "echo no such package >&2; exit 1"},
    }
    return Task(
        dataset=[Sample(id=name, input=name, **extras.get(name, {})) for name in names],
        solver=[use_tools(bash(), text_editor(), bash_session()), generate()],
        scorer=check(),
        sandbox=kind,
    )


@scorer(metrics=[accuracy()])
def by_hand():
    async def score(state, target):
        return Score(value=input((await sandbox().connection()).command))

    return score


@task
def elsewhere(connects=False):
    if connects:
        return Task(dataset=[Sample(input="plain")], scorer=by_hand(), sandbox="docker")
    samples = [Sample(id="plain", input="plain"), Sample(id="cluster", input="cluster", sandbox="k8s")]
    return Task(dataset=samples, scorer=check())
