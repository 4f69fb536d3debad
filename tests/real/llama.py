"""llama.cpp's server with a real small model. Tests use it through the `llama_server` fixture."""

import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.real.installs import conda_forge, hub_model, virtualenv
from tests.real.needs import cached, require, run
from tests.real.processes import background, free_port, wait_until

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

_CONVERTER = Path(__file__).with_name("to_gguf.py")


@dataclass(frozen=True)
class LlamaServer:
    url: str
    """The root, for Anthropic clients and /completion."""
    key: str = "llama-dummy-key"
    model: str = "smollm2"

    @property
    def base_url(self):
        return f"{self.url}/v1"


def install():
    """The paths of llama-server and of the model's GGUF file."""
    require(sys.platform == "linux", "the pinned llama.cpp build is for Linux")
    program = conda_forge("llama.cpp", "llama.cpp=9222=cpu*") / "bin" / "llama-server"

    def convert(folder):
        python = virtualenv("gguf", compiled=False) / "bin" / "python"
        folder.mkdir()
        run(python, "-P", _CONVERTER, hub_model(SMALL_MODEL), folder / "model.gguf")

    return program, cached("smollm2-gguf", (SMALL_MODEL, _CONVERTER.read_text()), convert) / "model.gguf"


@contextmanager
def serve(program, weights, log, *flags):
    """Run the server until the block ends. Later `flags` win: pass "--ctx-size", "256" to see overflows."""
    port = free_port()
    server = LlamaServer(f"http://127.0.0.1:{port}")
    # One thread: more of them spin against each other when the machine is busy.
    command = [program, "--model", weights, "--alias", server.model, "--api-key", server.key, "--threads", 1]
    command += ["--host", "127.0.0.1", "--port", port, "--ctx-size", 8192, "--n-predict", 256, *flags]
    with log.open("wb") as output, background(*command, stdout=output, stderr=output) as process:

        def healthy():
            assert process.poll() is None, log.read_text(errors="replace")[-4000:]
            try:
                return httpx.get(f"{server.url}/health").is_success
            except httpx.TransportError:
                return False

        wait_until(healthy, "llama-server to load its model")
        yield server
