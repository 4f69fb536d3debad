import pytest

import vftui as vf
from tests.endpoint import Reply, ToolUse
from tests.in_process import Answered, run_in_process
from vftui.config.reading.load import load_config
from vftui.core.errors import InputError
from vftui.engine.resume.settings import ScoreSettings
from vftui.harnesses import skills

BASH = {"id": "bash", "runtime": "subprocess"}


def write_skill(folder, description, **files):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "SKILL.md").write_text(f"---\nname: {folder.name}\ndescription: {description}\n---\n")
    for name, text in files.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    return str(folder)


def with_skills(*sources):
    class Skilled(Answered):
        def __init__(self, data):
            own = {"skills": sources} if data.idx == 0 else {}
            super().__init__(vf.TaskData(idx=data.idx, prompt=data.prompt, **own))

        async def setup(self, runtime):
            await runtime.write("kit/sawing/SKILL.md", b"---\ndescription: From the runtime.\n---\n")

    return Skilled


async def test_a_tasks_skills_come_first_and_reach_no_other_task(tmp_path, endpoint):
    def script(call):
        listed = [line for line in call.messages[0]["text"].splitlines() if line.endswith("gluing/SKILL.md")]
        command = listed[0].replace("SKILL.md", "go")
        return "Done." if call.turn else Reply(tool_calls=[ToolUse("bash", {"command": command})])

    endpoint.script = script
    own = write_skill(tmp_path / "task" / "gluing", "The task's.", go="#!/bin/sh\necho glued\n")
    later = write_skill(tmp_path / "harness" / "gluing", "The harness's.")
    task, harness = with_skills(own, {"runtime": "kit"}), BASH | {"skills": [later]}
    run = await run_in_process(tmp_path, endpoint, task=task, prompts=["A", "B"], harness=harness)
    first, second = (trace.nodes[0].message.content for trace in run.traces)
    assert ("The harness's." in first, "The task's." in first, "From the runtime." in first) == (
        True,
        False,
        True,
    )
    assert ("The harness's." in second, "From the runtime." in second) == (True, False)
    assert ["glued" in trace.tool_messages[0].content for trace in run.traces] == [True, False]


async def test_a_missing_folder_of_the_runtime_is_an_error_before_any_call(tmp_path, endpoint):
    [row] = (await run_in_process(tmp_path, endpoint, harness=BASH | {"skills": [{"runtime": "none"}]})).rows
    assert ("the skills of none: the runtime has no such folder" in row.error.message, endpoint.calls) == (
        True,
        [],
    )


async def test_a_harness_without_skills_refuses_them_before_the_run(tmp_path, endpoint):
    skill = write_skill(tmp_path / "gluing", "Glue.")
    with pytest.raises(InputError, match=r"harness\.skills: harness 'null' cannot use skills"):
        await run_in_process(tmp_path, endpoint, harness={"skills": [skill]})
    with pytest.raises(InputError, match="the skills of task 0: harness 'null' cannot use skills"):
        await run_in_process(tmp_path, endpoint, task=with_skills(skill))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("none", "there is no folder"),
        (".", "has no SKILL.md"),
        ("linked", "a link that leaves"),
        ("big", "over"),
    ],
)
async def test_a_bad_folder_is_refused_before_the_run(tmp_path, endpoint, monkeypatch, name, message):
    monkeypatch.setattr(skills, "MAX_SKILL_FILES", 3)
    write_skill(tmp_path / "big", "Big.", a="", b="", c="")
    write_skill(tmp_path / "linked", "Linked.")
    (tmp_path / "linked" / "a").symlink_to(tmp_path / "big" / "a")
    with pytest.raises(InputError, match=f"harness.skills: .*{message}"):
        await run_in_process(tmp_path, endpoint, harness=BASH | {"skills": [str(tmp_path / name)]})


def test_a_resume_sees_an_edited_skill_and_not_a_moved_one(tmp_path):
    def settings(folder, description):
        harness = BASH | {"skills": [write_skill(tmp_path / folder / "gluing", description)]}
        table = {"model": "m", "taskset": {"id": "arithmetic"}, "harness": harness}
        return ScoreSettings(load_config(None, table)).to_json()

    first = settings("here", "Glue.")
    assert settings("there", "Glue.") == first
    assert settings("here", "Paste.") != first
