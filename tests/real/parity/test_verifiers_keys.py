"""The list of verifiers' config keys that the quick tests walk is whole."""

import json
import subprocess

from tests.config.verifiers_keys import KEYS
from tests.real.installs import virtualenv

WALK = """
import json, typing
from pydantic import BaseModel
from verifiers.v1.configs.cli.eval import EvalConfig
from verifiers.v1.envs.single_agent import SingleAgentEnvConfig

def tables(annotation, place=""):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation, place
    for inner in typing.get_args(annotation):
        yield from tables(inner, "*." if typing.get_origin(annotation) in (list, dict) else place)

def keys(model, prefix=""):
    for name, field in model.model_fields.items():
        inner = [] if name == "renderer" else list(tables(field.annotation))
        if not inner:
            yield prefix + name
        for table, place in [(SingleAgentEnvConfig, "")] if prefix + name == "env" else inner:
            kind = table.model_fields["type"].default + "." if name == "runtime" else ""
            yield from keys(table, f"{prefix}{name}.{place}{kind}")

print(json.dumps(list(keys(EvalConfig))))
"""


def test_the_list_has_every_key_of_the_installed_package(tmp_path):
    python = virtualenv("verifiers-0.4") / "bin" / "python"
    done = subprocess.run([python, "-c", WALK], env={"HOME": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert set(json.loads(done.stdout)) == set(KEYS)
