"""Harnesses that are written for verifiers, of either generation."""

import textwrap
from importlib import import_module

import pytest

import vftui
from tests.endpoint import Fault, Reply, ToolUse
from tests.in_process import planned, run_in_process
from vftui.config.reading.load import load_config
from vftui.core.errors import InputError
from vftui.plugins.loading import type_argument
from vftui.plugins.registry import HARNESS, MISSING_HARNESSES, alias_verifiers, resolve

SEVEN = "ctx, trace, runtime, endpoint, secret, mcp_urls, data"
OWN = f"""
class Own(vf.Harness):
    EXECUTES_CODE = NEEDS_CONTAINER = False
    SUPPORTS_TOOL_INTERCEPTION = True

    async def launch(self, {SEVEN}, tool_interception_url):
        trace.info["given"] = [tool_interception_url, self.config.tool_timeout, ctx.client.api_key_var]
        await ctx.chat(self.resolve_prompt(data)[1])
        return vf.ProgramResult(exit_code=0, stdout="", stderr="")
"""
WAYS_TO_RESUME = {
    "flag": "    SUPPORTS_RESUME = True",
    "resume": f"""
    async def resume(self, {SEVEN}, messages, tool_interception_url):
        data = data.model_copy(update={{"prompt": [*trace.branches[-1].messages, *messages]}})
        return await self.launch({SEVEN}, tool_interception_url)
""",
    "session": f"""
    async def session(self, {SEVEN}, tool_interception_url=None):
        return Kept(self, {SEVEN}, tool_interception_url)

class Kept(vf.HarnessSession):
    async def _run(self, messages):
        if messages is None:
            return await super()._run(None)
        await self.ctx.chat([*self.trace.branches[-1].messages, *messages])
        return vf.ProgramResult(exit_code=0, stdout="", stderr="")
""",
}


class Echo(vftui.User):
    async def respond(self, message):
        return f"Why {message}?"


class Talk(vftui.Task):
    user = Echo


@pytest.fixture(autouse=True)
def _alias():
    alias_verifiers()
    yield
    alias_verifiers(active=False)


@pytest.fixture
def written(tmp_path):
    def write(source):
        path = tmp_path / "authors_harness.py"
        imports = "import verifiers.v1 as vf\nfrom verifiers.v1.harnesses.null import NullHarness\n"
        path.write_text(imports + textwrap.dedent(source))
        return str(path)

    return write


@pytest.mark.parametrize("way", WAYS_TO_RESUME)
async def test_an_authors_harness_talks_with_a_user(tmp_path, endpoint, written, way):
    endpoint.script = "this"
    harness = {"id": written(OWN + WAYS_TO_RESUME[way])}
    trace = (await run_in_process(tmp_path, endpoint, task=Talk, harness=harness, max_turns=2)).trace
    assert [message["text"] for message in endpoint.calls[1].messages] == ["Hi", "this", "Why this?"]
    assert trace.info["given"] == [None, 600, "TEST_KEY"]


@pytest.mark.parametrize(
    ("parameters", "arguments"),
    [
        ("ctx, trace, runtime, endpoint, secret, mcp_urls",) * 2,
        (f"{SEVEN}, tool_interception_url=None", f"{SEVEN}, tool_interception_url=tool_interception_url"),
        ("ctx, trace, *others, **named",) * 2,
    ],
    ids=["0.2", "0.4", "stars"],
)
async def test_a_subclass_of_a_built_in_passes_its_arguments_on(
    tmp_path, endpoint, written, parameters, arguments
):
    endpoint.script = "this"
    source = f"""
        class Own(NullHarness):
            async def launch(self, {parameters}):
                trace.info["url"] = ctx.host_address()[0]
                return await super().launch({arguments})
    """
    harness = {"id": written(source)}
    run = await run_in_process(tmp_path, endpoint, task=Talk, prompts=[None], harness=harness, max_turns=2)
    assert [message["text"] for message in endpoint.calls[1].messages] == ["Why ?", "this", "Why this?"]
    assert run.trace.info["url"].startswith("http://127.0.0.1:")


async def test_a_crash_is_seen_though_a_sessions_turn_returns_nothing(tmp_path, endpoint, written):
    source = f"""
        class Own(vf.Harness):
            async def launch(self, ctx, trace, runtime, endpoint, secret, mcp_urls):
                return vf.ProgramResult(3, "", "broken")

            async def session(self, {SEVEN}):
                return Kept(self, {SEVEN})

        class Kept(vf.HarnessSession):
            async def turn(self, messages=None):
                await super().turn(messages)
    """
    [row] = (await run_in_process(tmp_path, endpoint, harness={"id": written(source)})).rows
    assert "exited with 3: broken" in row.error.message


def test_the_defaults_of_the_flags_follow_launch():
    vf = import_module("verifiers.v1")

    class Old(vf.Harness):
        async def launch(self, ctx, trace, runtime, endpoint, secret, mcp_urls): ...

    class New(vf.Harness):
        async def launch(self, ctx, trace, runtime, endpoint, secret, mcp_urls, data): ...

    class Light(vf.Harness):
        NEEDS_CONTAINER = False

    class Child(Light):
        launch = New.launch

    class Plain(vftui.Harness):
        launch = New.launch

    flags = [(cls.EXECUTES_CODE, cls.NEEDS_CONTAINER) for cls in (Old, New, Child, Plain)]
    assert flags == [(False, False), (True, True), (True, False), (False, False)]
    harness, listed = New(vf.HarnessConfig()), vf.TaskData(prompt=[vf.UserMessage(content="Hi")])
    assert harness.resolve_prompt(listed) == (None, listed.prompt)
    with pytest.raises(vf.HarnessError, match="takes a text prompt"):
        harness.resolve_text_prompt(listed)


async def test_a_harness_that_needs_a_container_is_not_run_on_the_host(tmp_path, endpoint, written):
    harness = {
        "id": written(OWN.replace("EXECUTES_CODE = NEEDS_CONTAINER = False", "")),
        "runtime": "subprocess",
    }
    with pytest.raises(InputError, match="harness 'authors_harness' needs a container"):
        await run_in_process(tmp_path, endpoint, harness=harness)


@pytest.mark.parametrize(
    ("module", "name"),
    [
        *(("null", "Null"), ("bash", "Bash"), ("codex", "Codex"), ("claude_code", "ClaudeCode")),
        *(("mini_swe_agent", "MiniSWEAgent"), ("terminus_2", "Terminus2")),
    ],
)
def test_a_built_in_is_under_its_path_and_its_config_names_it(module, name):
    package = import_module(f"verifiers.v1.harnesses.{module}")
    cls, config = (
        getattr(package, f"{name}Harness"),
        getattr(package, f"{name}HarnessConfig")(tool_timeout=600),
    )
    assert issubclass(cls, resolve(HARNESS, config.id))
    assert isinstance(config, type_argument(cls, vftui.HarnessConfig))
    with pytest.raises(TypeError, match=r"overriding Harness\.prepare_acp is not supported"):
        type("Own", (cls,), {"prepare_acp": lambda self: None})


@pytest.mark.parametrize("name", MISSING_HARNESSES)
def test_a_missing_harness_is_refused_by_name(name):
    advice = f'{name}\'? is not supported by vftui.*harness.id = "command"'
    with pytest.raises(InputError, match=advice):
        resolve(HARNESS, name)
    with pytest.raises(ImportError, match=advice):
        import_module(f"verifiers.v1.harnesses.{name}.harness")


@pytest.mark.parametrize(
    ("hook", "keys", "stop"),
    [
        ("runtime_env", {}, "agent_completed"),
        ("runtime_env", {"compaction": "None"}, "context_length"),
        ("other", {}, "context_length"),
    ],
)
async def test_bash_compacts_by_default_where_verifiers_does(tmp_path, endpoint, written, hook, keys, stop):
    replies = [Reply(tool_calls=[ToolUse("bash", {"command": "true"})]), Fault.overflow(), "Notes.", "Done."]
    endpoint.script = lambda call: replies[call.number]
    source = f"""
        class Work(vf.Task):
            def {hook}(self):
                return {{}}

        class Set(vf.Taskset[Work]):
            def load(self):
                return [Work(vf.TaskData(idx=0, prompt="Hi"))]
    """
    harness = {"id": "bash", "runtime": "subprocess", **keys}
    run = await run_in_process(tmp_path, endpoint, taskset={"id": written(source)}, harness=harness)
    assert run.trace.stop_condition == stop
    stored = load_config(run.folder.path / "config.toml", {}).harness
    assert stored.compaction is (False if keys else None)


BRINGS_CODEX = """
from verifiers.v1.harnesses.codex import CodexHarness

class Search(vf.Task):
    @vf.stop
    def cited(self, response: vf.Response) -> bool:
        return bool(response.message.provider_state)

class Searches(vf.Taskset[Search]):
    def load(self):
        return [Search(vf.TaskData(prompt="Search the web."), self.config.task)]

__all__ = ["CodexHarness", "Searches"]
"""


def test_a_taskset_that_brings_codex_never_loses_its_web_search_in_silence(written):
    def dialect(harness=None, **client):
        table = {
            "model": "m",
            "client": {"base_url": "http://127.0.0.1:9/v1", **client},
            "taskset": {"id": path},
            "harness": {"runtime": "subprocess", **(harness or {})},
        }
        with planned(load_config(None, table)) as plan:
            return plan.agent.endpoint.dialect

    path = written(BRINGS_CODEX)
    assert (dialect(), dialect({"disabled_tools": ["web_search"]})) == ("responses", "chat")
    with pytest.raises(InputError, match="web_search works only in the responses dialect"):
        dialect(dialect="chat")
