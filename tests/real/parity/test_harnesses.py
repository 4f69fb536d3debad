import pytest

from tests.real.parity.comparison import local

pytestmark = pytest.mark.usefixtures("offline")


def test_a_packages_own_harness_with_skills_and_turns(both, project):
    project.write("task/sawing/SKILL.md", "from the task")
    project.write("task/sawing/start", "#!/bin/sh\necho started").chmod(0o755)
    project.write("harness/gluing/SKILL.md", "from the harness")
    pupil = local() | {"harness": {"id": "apprentice", "skills": [str(project.path / "harness/gluing")]}}
    taskset = {"id": "apprentice", "skill": str(project.path / "task/sawing")}
    ours = both(lambda: lambda call: f"step {call.turn}", {"env": {"taskset": taskset, "pupil": pupil}})
    system, *said = (message["text"] for message in ours.calls[1].messages)
    assert said == ["Begin.", "step 0", "Why step 0?"]
    assert "gluing/SKILL.md: from the harness\nsawing/SKILL.md: from the task\n" in system
    assert system.endswith("\nstarted\n600.0")
