"""Certificates and proxies, against a real TLS server and a real proxy on loopback."""

import asyncio
import base64
import os
import platform
import socket
import ssl
import subprocess
import sys
from contextlib import AsyncExitStack, closing, suppress
from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest
import trustme
import truststore
from aiohttp import web

from vftui.clients.transport import Transport
from vftui.config.client import BaseClientConfig
from vftui.config.endpoint import resolve_endpoint
from vftui.core.errors import InputError, TaskError
from vftui.core.proxies import proxy_for
from vftui.core.tls import trusted_certificates
from vftui.dialects.base import Failure, FailureKind
from vftui.dialects.chat import ChatDialect
from vftui.runtimes.sandbox.setup_proxy import SetupProxy
from vftui.tasksets.dataset.download import cached_copy
from vftui.tasksets.external import fetch_description
from vftui.tasksets.nemo_gym.session import Session as NemoSession
from vftui.tasksets.openenv.session import Session as OpenEnvSession

HOST = "models.test"
PASSWORD = "hunter2"
ANSWER = {"action": {}, "reward": 1}
THE_FIX = "certificate is not trusted: .*the system's store.*SSL_CERT_FILE"


@pytest.fixture(autouse=True)
def _no_settings(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in [name for name in os.environ if name.lower().endswith("_proxy") or "SSL_CERT_" in name]:
        monkeypatch.delenv(name)
    trusted_certificates.cache_clear()
    yield
    trusted_certificates.cache_clear()


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    """`file` is its certificate, and `serving` the context of a server whose certificate it signed."""
    made, file = trustme.CA(), tmp_path_factory.mktemp("authority") / "authority.pem"
    made.cert_pem.write_to_path(file)
    serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    made.issue_cert("127.0.0.1", HOST).configure_cert(serving)
    return SimpleNamespace(file=str(file), serving=serving)


@pytest.fixture
async def site(authority):
    """Gives ANSWER to any request. `url` is its HTTPS address, and `ports` has one port for each scheme."""

    async def answer(request):
        return web.json_response(ANSWER)

    runner = web.ServerRunner(web.Server(answer), shutdown_timeout=0.05)
    await runner.setup()
    for context in (None, authority.serving):
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
    ports = dict(zip(("http", "https"), (address[1] for address in runner.addresses), strict=True))
    yield SimpleNamespace(url=f"https://127.0.0.1:{ports['https']}", ports=ports)
    await runner.cleanup()


@dataclass
class Proxy:
    """Sends every request on to the site, whichever host it names."""

    ports: dict
    address: str = ""
    refuses: bool = False
    heads: list = field(default_factory=list)

    async def serve(self, reader, writer):
        with closing(writer):
            head = await reader.readuntil(b"\r\n\r\n")
            self.heads.append(head.decode())
            if self.refuses:
                writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\ncontent-length: 0\r\n\r\n")
                return
            tunnel = head.startswith(b"CONNECT")
            back, onward = await asyncio.open_connection(
                "127.0.0.1", self.ports["https" if tunnel else "http"]
            )
            if tunnel:
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                onward.write(head)
            await asyncio.gather(_copy(reader, onward), _copy(back, writer))


async def _copy(reader, writer):
    with closing(writer), suppress(ConnectionError):
        while data := await reader.read(1 << 16):
            writer.write(data)


@pytest.fixture
async def proxy(site):
    proxy = Proxy(site.ports)
    with closing(await asyncio.start_server(proxy.serve, "127.0.0.1", 0)) as server:
        proxy.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        yield proxy


async def call(url, times=1):
    transport = Transport(resolve_endpoint("m", BaseClientConfig(base_url=url)), ChatDialect(), None)
    try:
        sends = [transport.send(b"{}", {}, lambda: None, lambda text: None) for _ in range(times)]
        return (await asyncio.gather(*sends))[0]
    finally:
        await transport.close()


async def test_no_request_goes_on_a_connection_that_llama_cpp_is_about_to_close():
    async def answer(reader, writer):
        with closing(writer):
            await reader.readuntil(b"{}")
            writer.write(b"HTTP/1.1 200 OK\r\nServer: llama.cpp\r\nContent-Length: 2\r\n\r\n")
            await opened.get()
            writer.write(b"{}")
            await reader.read(1)  # A busy machine closes it only once the next request is there.

    opened = asyncio.Queue()
    with closing(await asyncio.start_server(answer, "127.0.0.1", 0)) as server:
        client = BaseClientConfig(base_url=f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1")
        transport = Transport(resolve_endpoint("m", client), ChatDialect(), None)
        try:
            for _ in range(3):
                assert await transport.send(b"{}", {}, lambda: opened.put_nowait(0), lambda text: None) == {}
        finally:
            await transport.close()


async def download(url):
    return (await asyncio.to_thread(cached_copy, url, refresh=True)).read_text()


async def ask_openenv(url):
    async with AsyncExitStack() as stack:
        session = OpenEnvSession(url, SimpleNamespace(request_timeout=120))
        stack.push_async_callback(session.close)
        return await session.action_schema()


async def ask_nemo_gym(url):
    async with AsyncExitStack() as stack:
        session = NemoSession(url, 120)
        stack.push_async_callback(session.aclose)
        return await session.verify({}, {})


async def look_up_server(url):
    return await asyncio.to_thread(fetch_description, url, "/schema", "taskset.base_url")


@pytest.mark.parametrize(
    ("connect", "refusal", "expected"),
    [
        (call, Failure, ANSWER),
        (download, InputError, web.json_response(ANSWER).text),
        (look_up_server, InputError, ANSWER),
        (ask_openenv, TaskError, {}),
        (ask_nemo_gym, TaskError, (1, ANSWER)),
    ],
    ids=["model", "data set", "look-up", "OpenEnv", "NeMo Gym"],
)
async def test_a_private_authority_is_refused_with_the_fix_until_it_is_trusted(
    site, authority, connect, refusal, expected
):
    with pytest.raises(refusal, match=THE_FIX):
        await connect(site.url)
    trusted_certificates().load_verify_locations(authority.file)
    assert await connect(site.url) == expected


@pytest.mark.parametrize("system", ["Linux", "Darwin"])
@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "SSL_CERT_DIR"])
async def test_openssls_variables_work_on_every_system(
    site, authority, monkeypatch, tmp_path, system, variable
):
    monkeypatch.setattr(platform, "system", lambda: system)
    command = ["openssl", "x509", "-noout", "-hash", "-in", authority.file]
    name = subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    (tmp_path / f"{name}.0").symlink_to(authority.file)
    monkeypatch.setenv(variable, authority.file if variable == "SSL_CERT_FILE" else str(tmp_path))
    assert await call(site.url) == ANSWER
    assert type(trusted_certificates()) is ssl.SSLContext


async def test_macos_asks_the_systems_store(site, monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    with pytest.raises(Failure, match=THE_FIX):
        await call(site.url)
    assert type(trusted_certificates()) is truststore.SSLContext


async def test_a_certificate_for_another_host_is_refused(proxy, authority, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", authority.file)
    monkeypatch.setenv("https_proxy", proxy.address)
    with pytest.raises(Failure, match=r"not trusted: Hostname mismatch.*other\.test"):
        await call("https://other.test")


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the system keeps the certificates")
async def test_certificates_are_read_once_for_many_connections(site, authority, monkeypatch):
    loads = []
    monkeypatch.setattr(
        ssl.SSLContext,
        "set_default_verify_paths",
        lambda context: loads.append(context.load_verify_locations(authority.file)),
    )
    assert await call(site.url, times=128) == ANSWER
    assert len(loads) == 1


async def test_plain_http_builds_no_context(site):
    assert await call(f"http://127.0.0.1:{site.ports['http']}") == ANSWER
    assert trusted_certificates.cache_info().misses == 0


@pytest.mark.parametrize("written", ["{}", "http://{}"], ids=["host and port", "URL"])
@pytest.mark.parametrize(
    ("scheme", "variable"),
    [("http", "http_proxy"), ("https", "HTTPS_PROXY"), ("http", "all_proxy"), ("https", "ALL_PROXY")],
)
async def test_a_call_goes_through_the_proxy(proxy, authority, monkeypatch, scheme, variable, written):
    monkeypatch.setenv("SSL_CERT_FILE", authority.file)
    monkeypatch.setenv(variable, written.format(f"me:{PASSWORD}@{proxy.address}"))
    assert await call(f"{scheme}://{HOST}/v1") == ANSWER
    (head,) = proxy.heads
    assert head.startswith(f"CONNECT {HOST}:443" if scheme == "https" else f"POST http://{HOST}/v1/")
    assert base64.b64encode(f"me:{PASSWORD}".encode()).decode() in head


async def test_the_schemes_own_proxy_comes_before_all_proxy(proxy, monkeypatch):
    monkeypatch.setenv("http_proxy", proxy.address)
    monkeypatch.setenv("all_proxy", f"socks5://{proxy.address}")
    assert await call(f"http://{HOST}/v1") == ANSWER
    assert "reward" in await download(f"http://{HOST}/rows.jsonl")
    assert len(proxy.heads) == 2


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_no_proxy_and_loopback_connect_directly(proxy, monkeypatch, scheme):
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://{proxy.address}")
    monkeypatch.setenv("NO_PROXY", f"other.test,{HOST}")
    for host in (HOST, f"eu.{HOST}:8000", "localhost", "127.0.0.1:8000", "[::1]", "0.0.0.0:8000"):
        assert proxy_for(f"https://{host}/v1") is None


@pytest.mark.parametrize(
    ("written", "problem"),
    [
        ("socks5://me:{}@{}", "names a SOCKS proxy"),
        ("SOCKS5H://me:{}@{}", "names a SOCKS proxy"),
        ("ftp://me:{}@{}", "is not the address of an HTTP proxy"),
        ("http://me:{}/x@{}", "is not the address of an HTTP proxy"),
    ],
)
async def test_a_proxy_that_cannot_be_used_is_explained(proxy, monkeypatch, written, problem):
    monkeypatch.setenv("ALL_PROXY", written.format(PASSWORD, proxy.address))
    with pytest.raises(
        InputError, match=f"ALL_PROXY .*{problem}.*https_proxy.*{HOST} to no_proxy"
    ) as refusal:
        await call(f"https://{HOST}/v1")
    assert PASSWORD not in str(refusal.value)


async def test_a_proxys_refusal_costs_nothing_and_shows_no_password(proxy, monkeypatch):
    proxy.refuses = True
    monkeypatch.setenv("https_proxy", f"me:{PASSWORD}@{proxy.address}")
    with pytest.raises(Failure, match="the proxy answered 407") as refusal:
        await call(f"https://{HOST}/v1")
    assert (refusal.value.kind, refusal.value.usage is None) == (FailureKind.UNREACHABLE, False)
    assert PASSWORD not in str(refusal.value)


def test_a_run_behind_a_socks_proxy_ends_with_the_fix(project, endpoint):
    project.config(endpoint, client={"base_url": f"https://{HOST}/v1"})
    project.env["all_proxy"] = f"socks5://me:{PASSWORD}@127.0.0.1:{endpoint.port}"
    result = project.run()
    assert (result.code, "names a SOCKS proxy" in result.stderr) == (2, True)
    assert PASSWORD not in result.stdout + result.stderr


async def fetch_as_a_sandboxs_setup() -> tuple[bytes, str]:
    """The reply to one request through the proxy of a sandbox's set-up, and what that proxy logged."""
    logged = []
    setup = SetupProxy(None, lambda source, text: logged.append(text))
    listening = socket.create_server(("127.0.0.1", 0))
    await setup.serve(listening)
    reader, writer = await asyncio.open_connection(*listening.getsockname())
    try:
        writer.write(f"GET http://{HOST}/ HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode())
        return await asyncio.wait_for(reader.read(), 20), "".join(logged)
    finally:
        writer.close()
        await setup.close()


@pytest.mark.parametrize("variable", ["http_proxy", "ALL_PROXY"])
async def test_a_sandboxs_setup_takes_the_same_proxy_as_a_call(proxy, monkeypatch, variable):
    monkeypatch.setenv(variable, proxy.address)
    reply, _ = await fetch_as_a_sandboxs_setup()
    assert (b"reward" in reply, len(proxy.heads)) == (True, 1)


async def test_a_sandboxs_setup_speaks_tls_to_an_https_proxy(proxy, authority, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", authority.file)
    with closing(await asyncio.start_server(proxy.serve, "127.0.0.1", 0, ssl=authority.serving)) as server:
        monkeypatch.setenv(
            "http_proxy", f"https://me:{PASSWORD}@127.0.0.1:{server.sockets[0].getsockname()[1]}"
        )
        reply, _ = await fetch_as_a_sandboxs_setup()
    assert b"reward" in reply
    assert base64.b64encode(f"me:{PASSWORD}".encode()).decode() in proxy.heads[0]


async def test_a_sandboxs_setup_does_not_go_round_a_socks_proxy(proxy, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks5://me:{PASSWORD}@{proxy.address}")
    reply, logged = await fetch_as_a_sandboxs_setup()
    assert (reply, proxy.heads) == (b"", [])
    assert "names a SOCKS proxy" in logged
    assert PASSWORD not in logged
