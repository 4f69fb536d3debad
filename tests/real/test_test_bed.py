"""The isolation, installs and real server that the other tests here stand on."""

import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anthropic
import openai

from tests.real.installs import uv, virtualenv
from tests.real.isolation import loopback_only
from tests.real.needs import CACHE, run

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


def namespace():
    return str(Path("/proc/thread-self/ns/net").readlink())


def test_threads_and_children_share_the_namespace_and_the_test_leaves_it():
    with loopback_only():
        inside = namespace()
        assert [name for _, name in socket.if_nameindex()] == ["lo"]
        assert run("readlink", "/proc/self/ns/net").strip() == inside
        with ThreadPoolExecutor() as pool:
            assert pool.submit(namespace).result() == inside
        with socket.create_server(("127.0.0.1", 0)) as server:
            socket.create_connection(server.getsockname()).close()
    assert namespace() != inside


def test_offline_hands_children_none_of_the_environment(offline):
    names = {line.partition("=")[0] for line in run("env").splitlines()}
    assert {name for name in names if not name.startswith(("VFTUI_", "PYTEST_"))} == {"HOME", "PATH", "LANG"}
    assert os.environ["HOME"] == str(offline)


def test_the_uv_that_cached_folders_run_outlives_the_checkout():
    assert Path(uv()).resolve().is_relative_to(CACHE.resolve())
    assert run(uv(), "--version").startswith("uv ")


def test_an_environment_can_have_another_python():
    other = "3.13" if sys.version_info[:2] == (3, 12) else "3.12"
    python = virtualenv("other-python", "six==1.16.0", python=other) / "bin" / "python"
    assert run(python, "-c", "import six, sys; print(six.__version__, sys.version)").startswith(
        f"1.16.0 {other}"
    )


def test_llama_server_answers_sensibly_in_every_dialect(llama_server):
    asked = {"model": llama_server.model}
    with openai.OpenAI(base_url=llama_server.base_url, api_key=llama_server.key) as client:
        chat = client.chat.completions.create(**asked, messages=QUESTION, max_tokens=12, temperature=0)
        response = client.responses.create(**asked, input=QUESTION, max_output_tokens=12, temperature=0)
    with anthropic.Anthropic(base_url=llama_server.url, api_key=llama_server.key) as client:
        message = client.messages.create(
            **asked, messages=QUESTION, max_tokens=12, extra_body={"temperature": 0}
        )
    assert "Paris" in chat.choices[0].message.content
    assert "Paris" in response.output_text
    assert "Paris" in message.content[0].text
