import pytest

from vftui.config.reading.load import load_config
from vftui.core.errors import InputError
from vftui.training.serve.policies import Policies
from vftui.training.serve.protocol import RolloutRequest


def test_a_request_may_pick_a_built_in_renderer_but_never_one_that_imports_code():
    client = {"type": "train", "base_url": "http://127.0.0.1:9/v1"}
    policies = Policies(load_config(None, {"model": "m", "client": client, "taskset": {"id": "arithmetic"}}))

    def allow(renderer):
        request = {"model": "m", "sampling": {}, "client": client | {"renderer": renderer}}
        return policies.allow(RolloutRequest.model_validate(request)).endpoint.renderer

    assert allow({"name": "qwen3"}) == {"name": "qwen3"}
    with pytest.raises(InputError, match="only the config may name one"):
        allow({"name": "custom", "import_path": "mine.Renderer"})
