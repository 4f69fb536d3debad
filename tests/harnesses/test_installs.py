"""What stops an install before any download. tests/real has npm and the real agents."""

import pytest

from vftui.config.reading.load import load_config
from vftui.core.errors import InputError
from vftui.harnesses.agents.claude_code import ClaudeCodeConfig, ClaudeCodeHarness
from vftui.harnesses.agents.terminus_2 import Terminus2Config, Terminus2Harness


async def test_an_installed_agent_needs_no_npm(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    harness, said = ClaudeCodeHarness(ClaudeCodeConfig()), []
    for platform in ("linux-x64", "linux-arm64"):
        (harness.folder / platform).mkdir(parents=True)
    await harness.prepare(said.append)
    assert (said, harness.mounts()[0].source) == ([], harness.folder)


async def test_a_missing_python_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))

    class Future(Terminus2Harness):
        OLDEST_PYTHON_MINOR = 99

    with pytest.raises(InputError, match=r"cannot install terminus-2 .* needs Python 3\.99"):
        await Future(Terminus2Config()).prepare(print)


@pytest.mark.parametrize("version", ["latest", "../1", "1; true"])
def test_a_version_is_exact(version):
    table = {"model": "m", "taskset": {"id": "arithmetic"}, "harness": {"id": "codex", "version": version}}
    with pytest.raises(InputError, match="one exact version"):
        load_config(None, table)
