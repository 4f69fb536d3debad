"""What vftui assumes of its dependencies: their private names, and the platforms that they have wheels for."""

import platform
import sys
import tomllib
from functools import reduce
from importlib import import_module
from importlib.metadata import version

import pytest
from packaging.requirements import Requirement
from packaging.version import Version
from textual.app import App
from textual.drivers.linux_driver import LinuxDriver
from typer.testing import CliRunner

from tests.support import ROOT
from vftui.cli.main import build_app
from vftui.clients.local import check_local_model
from vftui.core.errors import InputError

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
PRIVATE_NAMES = {
    "aiohttp": ["aiohttp.http:HttpProcessingError.message"],
    "aiosqlite": ["aiosqlite:Connection._conn", "aiosqlite:Connection._execute"],
    "datasets": ["datasets.config:HF_UPDATE_DOWNLOAD_COUNTS"],
    "genai-prices": [
        "genai_prices.data_snapshot:get_snapshot",
        "genai_prices.data_snapshot:DataSnapshot.find_provider_model",
    ],
    "huggingface-hub": ["huggingface_hub.utils.tqdm:tqdm.update"],
    "textual": [
        "textual.app:App._check_action_state",
        "textual.app:App._handle_exception",
        "textual.app:App._print_error_renderables",
        "textual.messages:Prune",
    ],
}
BROKEN_BY_A_LATER_RELEASE = ["python-calamine", "renderers"]
# A worker patches these in another framework's environment, whose versions pyproject.toml does not choose.
IN_WORKERS = [
    f"{module}:{client}._transport_for_url"
    for module in ("httpx", "httpx2")
    for client in ("Client", "AsyncClient")
]


@pytest.mark.parametrize("name", [*(name for names in PRIVATE_NAMES.values() for name in names), *IN_WORKERS])
def test_a_private_name_still_exists(name):
    module, _, path = name.partition(":")
    *owners, last = path.split(".")
    assert hasattr(reduce(getattr, owners, import_module(module)), last)


async def test_textuals_private_attributes_still_exist():
    app = App()
    assert {"_bindings", "_exit_renderables"} <= vars(app).keys()
    assert "_file" in vars(LinuxDriver(app))


@pytest.mark.parametrize("package", [*PRIVATE_NAMES, *BROKEN_BY_A_LATER_RELEASE])
def test_a_dependency_that_may_break_vftui_is_bounded_above_the_tested_version(package):
    lines = [*PROJECT["dependencies"], *(line for extra in EXTRAS.values() for line in extra)]
    (allowed,) = [found.specifier for found in map(Requirement, lines) if found.name == package]
    tested = Version(version(package))
    assert tested in allowed
    assert f"{tested.major}.{tested.minor + 1}" not in allowed


@pytest.mark.parametrize(
    ("system", "machine", "is_intel_mac"),
    [("darwin", "x86_64", True), ("darwin", "arm64", False), ("linux", "x86_64", False)],
)
def test_only_an_intel_mac_goes_without_mistralrs_and_the_newest_cryptography(system, machine, is_intel_mac):
    def applying(lines):
        there = {"sys_platform": system, "platform_machine": machine}
        parsed = map(Requirement, lines)
        return {
            found.name: found.specifier
            for found in parsed
            if not found.marker or found.marker.evaluate(there)
        }

    assert ("mistralrs" not in applying(EXTRAS["local"])) == is_intel_mac
    (pin,) = applying((ROOT / "constraints.txt").read_text().splitlines())["cryptography"]
    assert (Version(pin.version).major < 49) == is_intel_mac


def test_an_intel_mac_is_offered_another_model_and_not_the_extra(monkeypatch, tmp_path):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    monkeypatch.setitem(sys.modules, "mistralrs", None)
    with pytest.raises(InputError) as refusal:
        check_local_model("owner/model")
    for said in (
        str(refusal.value),
        CliRunner().invoke(build_app(), ["init", str(tmp_path / "mine")]).stdout,
    ):
        assert "no build for an Intel Mac" in said and "ollama/" in said
        assert "pip install" not in said
