"""No config key of verifiers 0.4.0 is dropped in silence, unless it cannot bear on a result."""

import copy
import re
from functools import cache

import pytest

import vftui as vf
from tests.config.verifiers_keys import KEYS
from vftui.config.reading.file import ConfigFile
from vftui.config.reading.flags import merge
from vftui.config.reading.load import check_config, to_table
from vftui.config.roles import role_configs

PLUGGED = """
import vftui as vf

async def first(trace): return 1
async def other(trace): return 0

class Tasks(vf.Taskset):
    def load(self): return []

class PairConfig(vf.EnvConfig):
    agent: vf.AgentConfig = vf.AgentConfig()
    rival: vf.AgentConfig = vf.AgentConfig()

class Pair(vf.Env[PairConfig]):
    async def run(self, task, agents): ...

__all__ = ["Tasks"]
"""
ADDRESS = {"base_url": "http://127.0.0.1:1/v1"}
# What is shown, how the proxy is reached, how many tokenizers are loaded, and when a call is given up and made again.
OF_NO_EFFECT = re.compile(
    r"verbose|rich\..*|env\.interception\.(?!multiplex).*|.*client\.multiplex|.*\.timeout\.(connect|write|pool)"
)
REFUSED = re.compile(r"dry_run|clean|resume|run\.attach|.*\.gpu|.*runtime\.(apptainer|prime|modal|e2b)\..*")


def beside(key):
    """The keys that `key` makes no sense without."""
    table, _, name = key.rpartition(".")
    if ".judges." in key:
        return {"env.taskset.task.judges.*.id": "reference"}
    if table.endswith(("stops.*", "metrics.*", "rewards.*")):
        return {f"{table}.fn": "plugged.py:first"}
    if table.endswith("rules.*"):
        return {f"{table}.max_retries": 1}
    if "client." in key:
        client = key.partition("client.")[0] + "client"
        return {f"{client}.base_url": ADDRESS["base_url"]} | (
            {f"{client}.type": "train"} if "render" in name else {}
        )
    return {f"{table}.type": table.rpartition(".")[2]} if ".runtime." in key and name != "type" else {}


def nested(key, value):
    parts = re.sub(r"runtime\.\w+\.", "runtime.", key).split(".")
    for before, part in reversed(list(zip([None, *parts], parts, strict=False))):
        is_a_list = part == "*" and before in ("judges", "rules", "servers")
        value = {"0" if is_a_list else "one" if part == "*" else part: value}
    return value


def with_lists(value):
    if not isinstance(value, dict):
        return value
    return (
        [with_lists(value["0"])] if "0" in value else {key: with_lists(each) for key, each in value.items()}
    )


@pytest.mark.parametrize("env", [{}, {"id": "plugged.py:Pair"}], ids=["one agent", "two roles"])
def test_each_key_changes_the_run_or_is_refused_by_name(tmp_path, monkeypatch, env):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "plugged.py").write_text(PLUGGED)
    (tmp_path / "prompt.txt").write_text("{question} {response}")
    (tmp_path / "skill").mkdir()
    (tmp_path / "skill/SKILL.md").write_text("A skill.")

    def outcome(keys):
        table = {"model": "m", "client": ADDRESS, "env": {"taskset": {"id": "arithmetic"}, **env}}
        for key, value in keys.items():
            table = merge(table, nested(key, value))
        config = check_config(ConfigFile(), copy.deepcopy(with_lists(table)))
        roles = {name: to_table(own) | {"env": None} for name, own in role_configs(config).items()}
        retries = config.env and [each.retries for each in config.env.roles.values()]
        own = config.env and {key: value for key, value in config.env if key not in config.env.roles}
        return roles, retries, own, config.notices

    unexpected, plain = {}, cache(lambda items: outcome(dict(items)))
    for key, value in KEYS.items():
        if env and (not key.startswith("env.") or key.startswith(("env.taskset.", "env.interception."))):
            continue
        more = {"env.taskset.task.judges.*.baseline": "last"} if value == "pairwise" else {}
        try:
            after = outcome(beside(key) | more | {key: value})
        except vf.InputError as error:
            # A missing runtime is refused whole.
            name = re.search(r"apptainer|prime|modal|e2b|\w+$", key)[0]
            if not (REFUSED.fullmatch(key) and name in str(error)):
                unexpected[key] = str(error)
            continue
        before = plain(tuple(beside(key).items()))
        is_dropped = after == before
        has_no_effect = OF_NO_EFFECT.fullmatch(key) or (key == "env.max_concurrent_agents" and not env)
        if REFUSED.fullmatch(key) or is_dropped != bool(has_no_effect):
            unexpected[key] = "dropped" if is_dropped else "taken"
        if env and key.startswith("env.agent.") and after[0]["rival"] != before[0]["rival"]:
            unexpected[key] = "reaches another role"
    assert not unexpected, "\n".join(f"{key}: {what}" for key, what in unexpected.items())
