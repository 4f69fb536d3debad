import pytest

from tests.runtimes.conformance import *  # noqa: F403
from vftui.config.plugins import ImageConfig
from vftui.core.errors import InputError
from vftui.runtimes.auto import AutoRuntime
from vftui.runtimes.choice import choose_runtime
from vftui.runtimes.subprocess import SubprocessConfig, SubprocessRuntime


@pytest.fixture
def make_runtime():
    return lambda placement: SubprocessRuntime(SubprocessConfig(), placement)


def test_auto_refuses_when_the_isolation_needed_is_missing(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert choose_runtime(ImageConfig(), needs_container=False, executes_code=False)[0] is AutoRuntime
    with pytest.raises(InputError, match=r'needs a sandbox.*bubblewrap.*"container".*"subprocess"'):
        choose_runtime(ImageConfig(), needs_container=False, executes_code=True)
    with pytest.raises(InputError, match=r"needs a container.*Docker or Podman"):
        choose_runtime(ImageConfig(), needs_container=True, executes_code=False)


def test_model_written_code_on_the_host_comes_with_a_warning(caplog):
    choose_runtime(SubprocessConfig(), needs_container=False, executes_code=True)
    assert "no isolation" in caplog.text
