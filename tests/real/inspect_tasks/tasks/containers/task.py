"""A task with tools in containers. Its own sandbox is the compose.yaml beside it, which Inspect finds by itself."""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash, python, text_editor
from inspect_ai.util import ComposeConfig, ComposeService, SandboxEnvironmentSpec, sandbox

BASE = "localhost/vftui-test-base:1"


@scorer(metrics=[accuracy()])
def answer_file():
    async def score(state, target):
        try:
            answer = await sandbox().read_file("answer")
        except FileNotFoundError:
            return Score(value=0)
        if state.sample_id == "services":
            answer += (await sandbox("vault").exec(["cat", "secret"])).stdout
            answer += (await sandbox().exec(["whoami"], user="nobody")).stdout
        return Score(value=int(answer.split() == target.text.split()), answer=answer)

    return score


@task
def containers():
    service = ComposeService(
        image=BASE, command="tail -f /dev/null", network_mode="none", **{"x-local": True}
    )
    samples = [
        Sample(
            id="services",
            input="services",
            target="plum 42 42 nobody",
            metadata={"image": BASE, "word": "plum"},
            files={"vault:secret": "42\n"},
            setup="echo $WORD > word",
        ),
        Sample(id="dockerfile", input="dockerfile", target="made", sandbox=("docker", "built/Dockerfile")),
        Sample(id="unbuilt", input="unbuilt", metadata={"image": "only-built-here", "word": ""}),
        Sample(
            id="inline",
            input="inline",
            target="never",
            sandbox=SandboxEnvironmentSpec("docker", ComposeConfig(services={"default": service})),
        ),
    ]
    tools = use_tools(bash(timeout=600), python(), text_editor())
    return Task(dataset=samples, solver=[tools, generate()], scorer=answer_file(), sandbox="docker")
