"""Harbor tasks with Compose services, in real containers."""

import asyncio
import shutil
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from uuid import uuid4

import psutil
import pytest

from tests.endpoint import Reply, ToolUse
from tests.harbor.folders import copy_task, load
from tests.real import agents
from tests.real.harbor.test_grading import model as model  # A fixture.
from tests.runtimes.conformance import sleepers, unique_seconds
from tests.support import wait_for
from vftui.runtimes.container.runtime import ContainerConfig, ContainerRuntime
from vftui.runtimes.placement import Placement
from vftui.runtimes.work_folders import remove_folder, run_work_folder

TASK = Path(__file__).parents[2] / "harbor/compose_task"
IMAGE = "image: localhost/vftui-test-base:1"


@pytest.fixture(scope="session")
def codex():
    agents.install()


@pytest.fixture
def project(compose_engine, project):
    project.env |= compose_engine.env
    return project


def write_task(project, name, compose, command="true", settings="", **files):
    """A task whose agent runs `command`, and whose verifier always passes."""
    files = {f"environment/{path}": text for path, text in files.items()} | {
        "environment/docker-compose.yaml": compose.replace("IMAGE", IMAGE),
        "task.toml": f"[environment]\ndocker_image = 'localhost/vftui-test-base:1'\nworkdir = '/app'\n{settings}",
        "instruction.md": command,
        "tests/test.sh": "echo 1 > /logs/verifier/reward.txt",
    }
    for path, text in files.items():
        project.write(f"tasks/{name}/{path}", text)


def configure(project, model, taskset=None, **keys):
    project.config(model, taskset={"id": "harbor", "path": "tasks", **(taskset or {})}, **keys)


def logged(rollout, source):
    return "".join(entry["text"] for entry in rollout["logs"] if entry["source"] == source)


def test_codex_solves_two_rollouts_of_a_task_at_once(codex, project, model, compose_engine):
    def script(call):
        if call.tool_results:
            return "Done."
        command = "curl -fsS the-vault:8000/ && curl -fsS vault:8000/word.txt > word.txt; cat /proc/net/route"
        return Reply(tool_calls=[ToolUse("exec_command", {"cmd": command})])

    model.script, project.env["XDG_CACHE_HOME"] = script, str(agents.CACHE_HOME)
    task = shutil.copytree(TASK, project.path / "tasks/vault")
    configure(project, model, harness={"id": "codex"})
    result = project.finish(project.start("run", "config.toml", "-o", "out", "-r", "2", "-c", "2"), 600)
    assert [(one["reward"], one["error"]) for one in project.rollouts()] == [(1, None)] * 2, result
    # Each has its own vault, which was asked once.
    assert [logged(one, "verifier") for one in project.rollouts()] == ["1\n"] * 2
    routes = str(model.calls[-1].tool_results)
    assert "eth0" in routes and "eth0\\t00000000" not in routes
    assert not (task / "environment/vault/site/word.txt").exists()
    assert (compose_engine.leftovers(), list((project.home / "tmp").glob("vftui-*"))) == ([], [])


@pytest.mark.parametrize("compose_engine", ["podman", "docker"], indirect=True)
def test_services_get_their_order_files_variables_and_limits(project, model, compose_engine):
    compose = """
        services:
          main:
            working_dir: /not/there
            user: nobody
            env_file: vars
            environment: {QUOTED: "é😀 $$HOME\\n\\"", KEY: "${MINE}"}
            secrets: [token]
            volumes: ["data:/data:ro", "/unnamed", "./vars:/vars:ro"]
            depends_on:
              seed: {condition: service_completed_successfully}
              web: {condition: service_healthy}
          seed:
            IMAGE
            command: sh -c 'sleep 1; echo seeded >> /data/seed'
            volumes: ["data:/data"]
          web:
            build: web
            mem_limit: 100m
            depends_on: {seed: {condition: service_completed_successfully}}
          beside:
            IMAGE
            network_mode: service:web
            command: python3 -m http.server 9000
            healthcheck: {test: "curl -f localhost:9000", interval: 1s, retries: 100}
        volumes: {data: }
        secrets: {token: {file: token}}
    """
    limits = "(cd /sys/fs/cgroup; cat memory.max memory/memory.limit_in_bytes pids.max pids/pids.max)"
    command = f"""
        (pwd; whoami; cat /data/seed /run/secrets/token; echo "$FROM_FILE $FROM_TASK $QUOTED $KEY"; {limits}
        curl -fsS web:8000/limits; curl -fsSo /dev/null web:9000 && echo beside; env | grep -ci proxy) 2> /dev/null
    """
    dockerfile = f"""
        FROM localhost/vftui-test-base:1
        HEALTHCHECK --interval=1s --retries=100 CMD curl -f localhost:8000
        CMD sleep 3; {limits} > /limits; exec python3 -m http.server
    """
    if shutil.which("docker"):  # Podman's service builds in a format that has no HEALTHCHECK.
        check = 'healthcheck: {test: "curl -f localhost:8000", interval: 1s, retries: 100}'
        compose = compose.replace("build: web", f"build: web\n            {check}")
    files = {"vars": "FROM_FILE=file", "token": "secret\n", "web/Dockerfile": dockerfile}
    write_task(project, "all", compose, command, "memory_mb = 300\nenv = {FROM_TASK = 'task'}", **files)
    configure(project, model, {"allow_env": ["MINE"]}, harness={"id": "bash", "runtime": {"processes": 99}})
    project.env |= {"MINE": "mine", "ftp_proxy": "http://127.0.0.1:9"}
    project.run()
    assert [(one["reward"], one["error"]) for one in project.rollouts()] == [(1, None)]
    assert model.calls[-1].tool_results[0].splitlines()[:12] == [
        *("/app", "nobody", "seeded", "secret", "file task é😀 $HOME", '" mine'),
        *(str(300 << 20), "99", str(100 << 20), "99", "beside", "0"),
    ]
    assert compose_engine.leftovers() == []


def test_a_start_that_fails_is_an_error_with_the_services_output(project, model, compose_engine):
    failing = {
        "unhealthy": "healthcheck: {test: 'echo not $KEY; false', interval: 1s, retries: 2}",
        "slow": "healthcheck: {test: 'false', interval: 1s, retries: 9999}",
        "exits": "healthcheck: {test: 'false', interval: 1s, retries: 9999}, environment: {END: exit 3}",
    }
    for name, keys in failing.items():
        command = "sh -c 'echo I have $KEY; $$END; sleep 999'"
        write_task(project, name, f'services: {{db: {{IMAGE, command: "{command}", {keys}}}}}')
    write_task(project, "absent", "services: {db: {IMAGE, command: no-such-program}}")
    project.env["KEY"] = "hush"
    configure(project, model, {"allow_env": ["KEY"], "exclude": ["slow"]})
    assert project.run("-c", "3").code == 1
    configure(project, model, {"allow_env": ["KEY"], "tasks": ["slow"]})
    for seconds in (6, 30, 120):  # On a busy machine, a short limit passes before the service has begun.
        shutil.rmtree(project.path / "slow", ignore_errors=True)
        assert project.run(f"--timeout.boot={seconds}", out="slow").code == 1
        if logged(project.rollouts("slow")[0], "service db"):
            break
    rollouts = {one["task"]["data"]["name"]: one for one in project.rollouts() + project.rollouts("slow")}
    assert {(one["reward"], one["error"]["phase"]) for one in rollouts.values()} == {(None, "boot")}
    messages = {name: one["error"]["message"] for name, one in rollouts.items()}
    assert "the service db is unhealthy. Its last health check exited with 1: not " in messages["unhealthy"]
    assert "the service db exited with code 3" in messages["exits"]
    assert "the service db did not start" in messages["absent"] and "no-such-program" in messages["absent"]
    assert "waiting for db" in messages["slow"]
    assert all(logged(rollouts[name], "service db").startswith("I have ") for name in failing)
    assert "hush" not in str(rollouts)
    assert (model.calls, compose_engine.leftovers()) == ([], [])


def test_a_service_that_the_agent_ends_is_logged_and_the_rollout_is_graded(project, model):
    compose = """
        services:
          main: {volumes: ["data:/data"]}
          db:
            IMAGE
            command: >
              flock /data/alive sh -c
              'touch /data/up; until [ -e /data/end ]; do sleep 0.1; done; echo I was told to; exit 4'
            volumes: ["data:/data"]
        volumes: {data: }
    """
    command = """
        until [ -e /data/up ]; do sleep 0.1; done; touch /data/end; flock /data/alive true
        while timeout 1 getent hosts db; do sleep 0.2; done
    """
    write_task(project, "ends", compose, command)
    configure(project, model)
    assert project.run().code == 0
    (rollout,) = project.rollouts()
    assert (rollout["reward"], logged(rollout, "services")) == (1, "db had exited with code 4\n")
    assert logged(rollout, "service db") == "I was told to\n"


@pytest.mark.parametrize("ending", ["timeout", "cancel", "kill", "kill all and clean"])
def test_no_ending_leaves_a_container_a_network_or_a_volume(project, model, compose_engine, ending):
    seconds = unique_seconds()
    compose = f"""
        services:
          db: {{IMAGE, command: sleep {seconds}, restart: always, volumes: ["data:/data", /unnamed, "./new:/new"]}}
        volumes: {{data: }}
    """
    write_task(project, "waits", compose, f"sleep {seconds}")
    configure(project, model)
    process = project.start(
        "run", "config.toml", "-o", "out", *["--timeout.rollout=2"] * (ending == "timeout")
    )
    if ending != "timeout":
        wait_for(lambda: len(sleepers(seconds)) == 2, "the agent and the service to start")
        assert len(compose_engine.leftovers()) == 5
    if ending == "cancel":
        assert project.vftui("ctl", "out", "cancel", "0-0").code == 0
    elif ending != "timeout":
        for child in psutil.Process(process.pid).children() if "all" in ending else ():
            with suppress(psutil.NoSuchProcess):
                child.kill()
        process.kill()
    assert project.finish(process).code == {"timeout": 0, "cancel": 1}.get(ending, -9)
    if ending == "timeout":
        assert project.rollouts()[0]["stop_condition"] == "harness_timeout"
    elif ending == "kill":
        wait_for(lambda: not compose_engine.leftovers(), "the project to remove itself")
    elif "all" in ending:
        assert len(compose_engine.leftovers()) == 5
    if "kill" in ending:
        assert project.vftui("clean", "out").code == 0
    assert (compose_engine.leftovers(), sleepers(seconds)) == ([], [])
    assert not list((project.home / "tmp").glob("vftui-*"))


@asynccontextmanager
async def started(project, name, **options):
    """A runtime for one rollout of the only task."""
    (task,) = load(path=project.path / "tasks", **options)
    placement = Placement(uuid4().hex, uuid4().hex[:8], name, task.data, needs=task.runtime_needs())
    runtime = ContainerRuntime(ContainerConfig(), placement)
    try:
        await runtime.start()
        yield runtime
    finally:
        await runtime.stop()
        remove_folder(run_work_folder(placement.run))


async def test_one_rollout_cannot_reach_anothers_services(project):
    check = 'healthcheck: {test: "curl -f localhost:8000", interval: 1s, retries: 100}'
    write_task(project, "web", f"services: {{web: {{IMAGE, command: python3 -m http.server, {check}}}}}")
    async with started(project, "0-0") as one, started(project, "0-1") as other:
        address = (await one.run(["getent", "hosts", "web"])).stdout.split()[0]
        assert (await one.run(["curl", "-f", f"{address}:8000"])).exit_code == 0
        assert (await other.run(["curl", "-m", "2", f"{address}:8000"])).exit_code == 28


async def test_rollouts_with_a_fixed_subnet_take_turns_and_get_what_is_allowed(project, tmp_path):
    compose = f"""
        services:
          main:
            cap_add: [NET_ADMIN]
            volumes: ["{tmp_path}/results:/results"]
            networks: {{fixed: {{ipv4_address: 192.0.2.7}}}}
        networks: {{fixed: {{ipam: {{config: [{{subnet: 192.0.2.0/24}}]}}}}}}
    """
    write_task(project, "fixed", compose)
    (tmp_path / "results").mkdir()

    async def roll_out(name):
        allowed = {"allow_compose": ["ipam", "cap_add"], "allow_host_paths": [tmp_path / "results"]}
        async with started(project, name, **allowed) as runtime:
            await runtime.run(["sh", "-c", "hostname -I >> /results/addresses"])
            return int((await runtime.run(["grep", "CapEff", "/proc/self/status"])).stdout.split()[1], 16)

    assert all(
        capabilities & 1 << 12 for capabilities in await asyncio.gather(*map(roll_out, ("0-0", "0-1")))
    )
    assert (tmp_path / "results/addresses").read_text().split() == ["192.0.2.7"] * 2


def test_services_that_cannot_find_each_other_are_an_error_and_not_a_zero(
    project, model, compose_engine, tmp_path
):
    (helpers := tmp_path / "helpers").mkdir()
    (helpers / "netavark").symlink_to(shutil.which("netavark", path="/usr/lib/podman:/usr/libexec/podman"))
    with Path(compose_engine.env["CONTAINERS_CONF"]).open("a") as settings:
        settings.write(f'helper_binaries_dir = ["{helpers}"]\n')
    write_task(
        project,
        "web",
        "services: {main: {environment: {RES_OPTIONS: 'timeout:1 attempts:1'}}, web: {IMAGE, command: sleep 600}}",
    )
    configure(project, model)
    assert project.run().code == 1
    assert "cannot find the service web by name" in project.rollouts()[0]["error"]["message"]
    assert (model.calls, compose_engine.leftovers()) == ([], [])


def test_a_verifier_that_cannot_start_is_checked_in_a_second_project_while_the_machine_is_full(
    project, model, compose_engine
):
    check = 'healthcheck: {test: "curl -f localhost:8000", interval: 1s, retries: 100}'
    test = "curl -fsSo /dev/null web:8000 && { RUNS || pytest; }; echo $((! $?)) > /logs/verifier/reward.txt"
    for name, command, runs in (("broken", "rm /usr/bin/tmux", "tmux -V"), ("absent", "true", "false")):
        compose = f"services: {{web: {{IMAGE, command: python3 -m http.server, {check}}}}}"
        write_task(project, name, compose, command, "cpus = 999")
        project.write(f"tasks/{name}/tests/test.sh", test.replace("RUNS", runs))
    configure(project, model)
    project.run()
    absent, broken = project.rollouts()
    assert (absent["reward"], broken["reward"]) == (None, 0)
    assert "Nor could it in a fresh container" in absent["error"]["message"]
    assert (logged(broken, "check: verifier")[:4], compose_engine.leftovers()) == ("tmux", [])


def test_a_missing_compose_program_is_refused_before_the_run(project, model):
    write_task(project, "with", "services: {db: {IMAGE}}")
    copy_task(project.path / "tasks/without")
    configure(project, model, harness={"runtime": {"type": "podman"}})
    assert project.run("--dry-run").code == 0
    Path(shutil.which("podman-compose")).unlink()
    for flags in (["--dry-run"], []):
        result = project.vftui("run", "config.toml", *flags)
        assert (
            result.code == 2 and "task with has Compose services, but Podman has no compose" in result.stderr
        )
    assert project.run("--dry-run", "--taskset.exclude", "with").code == 0
