"""Reading and checking a task's Compose file. tests/real/harbor/test_compose.py runs some."""

import json
import shutil
from pathlib import Path
from typing import get_args

import pytest

from tests.harbor.folders import copy_task, load
from vftui.core.errors import InputError, SandboxError, TaskError
from vftui.runtimes.container.compose.allowances import ComposeKey
from vftui.runtimes.container.compose.document import Instance, document_of
from vftui.runtimes.container.compose.model import Healthcheck
from vftui.runtimes.container.compose.startup import health_check
from vftui.runtimes.container.compose.syntax import Variables, read_variables

VARIABLES = Variables({"A": "a", "BLANK": ""}, lambda name: None)


@pytest.fixture
def read(tmp_path):
    """Gives the project of a task with this Compose file."""

    def read(text, files=None, **keys):
        shutil.rmtree(tmp_path / "task", ignore_errors=True)
        task = copy_task(tmp_path / "task", files={"environment/docker-compose.yaml": text, **(files or {})})
        (task / "environment/link").symlink_to(tmp_path / "private")
        return load(path=task, **keys)[0].runtime_needs().compose

    (tmp_path / "private").mkdir()
    (tmp_path / "private/file").write_text("NAME=private")
    return read


def service(keys, rest=""):
    return f"services: {{db: {{image: db, {keys}}}}}\n{rest}"


def written(project, has_internet=True):
    instance = Instance(
        container="C", labels={"l": "1"}, has_internet=has_internet, is_podman=True, is_podman_compose=False
    )
    return json.loads(document_of(project, project.file.services, instance))


PRIVILEGES = {
    "services.db.privileged": service("privileged: '${UNSET_NAME:-true}'"),
    "services.db.cap_add": service("cap_add: [CHOWN, sys_admin]"),
    "services.db.devices": service("devices: ['/dev/null:/dev/other']"),
    "services.db.device_cgroup_rules": service("device_cgroup_rules: ['c 1:3 r']"),
    "services.db.security_opt": "x-base: &base {security_opt: ['seccomp:unconfined']}\n"
    + service("<<: *base"),
    "services.db.ulimits": service("ulimits: {rtprio: 99}"),
    "services.db.network_mode": service("network_mode: host"),
    "services.db.pid": service("pid: host"),
    "services.db.ipc": service("ipc: host"),
    "services.db.uts": service("uts: host"),
    "services.db.cgroup": service("cgroup: host"),
    "services.db.userns_mode": service("userns_mode: host"),
    "services.db.runtime": service("runtime: other"),
    "volumes.v.external": service("volumes: ['v:/v']", "volumes: {v: {external: true}}"),
    "volumes.v.driver_opts": service("volumes: ['v:/v']", "volumes: {v: {driver_opts: {o: bind}}}"),
    "networks.default.external": service("", "networks: {default: {external: true}}"),
    "networks.default.driver": service("", "networks: {default: {driver: macvlan}}"),
    "networks.default.ipam": service("", "networks: {default: {ipam: {config: [{subnet: 192.0.2.0/24}]}}}"),
}


def test_each_privilege_needs_its_own_permission(read):
    assert {place.rpartition(".")[2] for place in PRIVILEGES} == set(get_args(ComposeKey))
    for place, text in PRIVILEGES.items():
        section, name, key = place.split(".")
        others = [other for other in get_args(ComposeKey) if other != key]
        with pytest.raises(
            TaskError, match=f'docker-compose.yaml: {place} .* "{key}" to taskset.allow_compose'
        ):
            read(text, allow_compose=others)
        assert written(read(text, allow_compose=[key]))[section][name][key]


def test_a_host_path_needs_a_permission_however_it_is_written(read, tmp_path):
    for key, text in [
        ("volumes", service(f"volumes: ['{tmp_path}/private:/x:ro']")),
        ("volumes", service("volumes: ['../../private:/x']")),
        ("volumes", service("volumes: [{type: bind, source: link, target: /x}]")),
        ("build.context", service("build: ./link")),
        ("build.dockerfile", service("build: {dockerfile: link/file}")),
        ("env_file", service("env_file: link/file")),
        ("secrets", service("secrets: [s]", "secrets: {s: {file: link/file}}")),
        ("configs", service("configs: [{source: c, target: /c}]", "configs: {c: {file: link/file}}")),
    ]:
        with pytest.raises(
            TaskError, match=f"services.db.{key}: {tmp_path}/private.* taskset.allow_host_paths"
        ):
            read(text, allow_host_paths=[tmp_path / "priv"])
        assert "private" in str(read(text, allow_host_paths=[tmp_path / "private"]).file)


def test_a_variable_of_this_machine_needs_allow_env_however_it_is_asked_for(read, monkeypatch):
    monkeypatch.setenv("MINE", "my-value")
    for text, files in [
        (service("command: echo $MINE"), {}),
        (service("environment: {A: '${UNSET_NAME:-${MINE}}'}"), {}),
        (service("environment: [MINE]"), {}),
        (service("build: {args: [MINE]}"), {}),
        (service("env_file: vars"), {"environment/vars": "A=${MINE}"}),
        (service("env_file: vars"), {"environment/vars": "MINE"}),
        (service("command: echo $A"), {"environment/.env": "A=$MINE"}),
        (service("secrets: [s]", "secrets: {s: {environment: MINE}}"), {}),
    ]:
        with pytest.raises(TaskError, match=r"variable MINE, which it gets only if taskset.allow_env"):
            read(text, files)
        project = read(text, files, allow_env=["MINE"])
        assert "my-value" in str(project) and "my-value" not in project.mask("it is my-value")
    project = read(service("command: ['${MINE:-default}', '$UNSET_NAME', '$$MINE']"))
    assert project.file.services["db"].command == ["default", "", "$MINE"]
    assert written(project)["services"]["db"]["command"][2] == "$$MINE"


def test_a_file_that_cannot_run_is_refused_with_the_place_of_its_fault(read):
    laughs = "x-0: &a0 [1, 1]\n" + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
    for text, message in [
        ("services:\n  db: [\n", "line 3: expected"),
        ("- main", "the top level: it should be a mapping"),
        ("include: [other.yaml]", "include is a key that vftui does not support"),
        (service("extends: {file: other.yaml, service: a}"), "services.db.extends is a key that"),
        (service("volumes_from: ['container:other']"), "services.db.volumes_from is a key that"),
        (service("build: {network: host}"), "services.db.build.network is a key that"),
        (service("build: 'https://example.invalid/a.git'"), "builds only from a folder"),
        (service("volumes: ['/x,type=bind']"), "services.db.volumes.0.target: .* without commas"),
        (service("volumes: ['v:/v']"), "services.db.volumes: v is not among"),
        (service("volumes: ['./a:/a', './a/b:/b:ro']"), "environment/a/b lies inside"),
        (service("mem_limit: lots"), "services.db.mem_limit: 'lots' is not a size"),
        (service("depends_on: [cache]"), "services.db.depends_on: there is no service cache"),
        (service("depends_on: [db]"), "wait for each other: db, db"),
        (service("command: '${A'"), "services.db.command: .* is not closed"),
        (service("command: '${UNSET_NAME:?set it}'"), "UNSET_NAME has no value: set it"),
        (service("env_file: absent"), "services.db.env_file: absent is missing"),
        ("services: {db: {}}", "services.db.image is missing"),
        (laughs + service("command: *a40"), "over 20,000 values"),
        ("services: &s {db: *s}", "nested too deeply"),
    ]:
        with pytest.raises(TaskError, match=f"refused: environment/docker-compose.yaml: .*{message}"):
            read(text)


def test_each_rollout_gets_its_own_names_and_publishes_nothing(read):
    text = """
    name: mine
    services:
      main: {links: ["db:database"], network_mode: bridge}
      debug: {image: debug, profiles: [debug], privileged: true}
      db:
        image: db
        container_name: the-db
        ports: [22:22]
        labels: {vftui.owner: another}
        restart: no
        environment: {ON: yes, MODE: 0755}
        cap_add: [NET_RAW]
        security_opt: ["no-new-privileges:true"]
        volumes: ["data:/data", "${T_BENCH_TASK_LOGS_PATH}:${T_BENCH_CONTAINER_LOGS_PATH}"]
    volumes: {data: {name: shared}}
    """
    document = written(read(text), has_internet=False)
    db = document["services"]["db"]
    assert list(document["services"]) == ["main", "db"]
    assert (db["container_name"], db["labels"], "ports" in db) == ("C-service-db", {"l": "1"}, False)
    assert db["networks"] == {"default": {"aliases": ["database", "the-db"]}}
    assert db["environment"] == ["ON=yes", "MODE=0755"]
    assert document["volumes"] == {"data": {"name": "c-data", "labels": {"l": "1"}}}
    assert document["networks"]["default"]["internal"] is True


def test_no_permission_gives_a_network_to_a_task_that_has_none(read):
    for place in ("services.db.network_mode", "networks.default.external", "networks.default.driver"):
        project = read(PRIVILEGES[place], allow_compose=list(get_args(ComposeKey)))
        with pytest.raises(SandboxError, match="is to have no network"):
            written(project, has_internet=False)


def test_main_has_the_tasks_image_unless_the_file_names_another(read):
    prebuilt = {"task.toml": "[environment]\ndocker_image = 'ready'"}
    for keys, options, expected in [
        ("build: .", {}, ("ready", False)),
        ("image: '${PREBUILT_IMAGE_NAME}'", {}, ("ready", False)),
        ("image: other", {}, ("other", False)),
        ("build: .", {"force_build": True}, (None, True)),
    ]:
        main = read(f"services: {{main: {{{keys}}}}}", prebuilt, **options).file.services["main"]
        assert (main.image, bool(main.build)) == expected


def test_variables_are_filled_in_as_compose_does():
    text = "$A ${A} $$A $ $1 ${BLANK:-x} ${BLANK-x} ${U-x} ${A:+x} ${BLANK:+x} ${BLANK+x} ${U:-${A}{b}}"
    assert VARIABLES.fill(text).split(" ") == ["a", "a", "$A", "$", "$1", "x", "", "x", "x", "", "x", "a{b}"]


def test_a_file_of_variables_is_read_as_compose_does(tmp_path):
    lines = [
        "\ufeff# note",
        "",
        "export B = b # note",
        "C=c#d",
        "D='$A # e'",
        r'E="$B\t\$\"" # note',
        "F='1",
        "2'",
    ]
    (tmp_path / "vars").write_text("\r\n".join([*lines, "G=", "A", "U", ""]), encoding="utf-8")
    expected = {"B": "b", "C": "c#d", "D": "$A # e", "E": 'b\t$"', "F": "1\n2", "G": "", "A": "a"}
    assert read_variables(tmp_path / "vars", VARIABLES) == expected
    (tmp_path / "vars").write_text("A=1\n\nB='open")
    with pytest.raises(InputError, match="line 3 of vars"):
        read_variables(tmp_path / "vars", VARIABLES)


def test_a_health_check_takes_what_it_lacks_from_the_image():
    of_image = {"Test": ["CMD", "check"], "Interval": 2 * 10**9, "Retries": 7}
    check = health_check(Healthcheck(interval="1m30s"), of_image)
    assert (check.test, check.interval, check.timeout, check.retries) == (["CMD", "check"], 90, 30, 7)
    assert not check.disable
    assert (
        health_check(Healthcheck(test=["NONE"]), of_image).disable and health_check(Healthcheck(), {}).disable
    )


def test_the_sample_task_shares_only_the_log_folder_that_a_service_mounts():
    services = load(path=Path(__file__).parent / "compose_task")[0].runtime_needs().compose.file.services
    (shared,) = services["main"].volumes
    assert (shared.type, shared.target) == ("volume", "/logs/agent")
    assert services["vault"].volumes[1].source == shared.source
    assert services["main"].deploy.resources.limits.memory == 512 << 20
