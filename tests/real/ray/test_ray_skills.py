import pytest

from tests.real.ray.test_ray import cluster  # noqa: F401

pytestmark = pytest.mark.usefixtures("offline")

TASKS = """
    from pathlib import Path
    import vftui as vf

    class T(vf.Task):
        async def setup(self):
            # The workers share this disk, and must do without the engine's copies.
            for name in ("code/counting", "elsewhere/spelling"):
                (Path(PROJECT) / name / "SKILL.md").unlink()

    class Set(vf.Taskset[T]):
        def load(self):
            return [T(vf.TaskData(prompt="Hi", skills=[Path(__file__).with_name("counting")]))]
"""


def test_a_tasks_skills_and_the_harnesss_reach_a_worker(project, endpoint, cluster):  # noqa: F811
    endpoint.script = "Done."
    project.write("code/skilled.py", TASKS.replace("PROJECT", repr(str(project.path))))
    project.write("code/counting/SKILL.md", "---\ndescription: One, two.\n---\n")
    project.write("elsewhere/spelling/SKILL.md", "---\ndescription: A, B.\n---\n")
    harness = {"id": "bash", "runtime": "subprocess", "skills": ["elsewhere/spelling"]}
    project.config(endpoint, taskset={"id": "code/skilled.py"}, harness=harness)
    result = project.run(*cluster.flags)
    assert result.code == 0, result.stderr
    system = endpoint.calls[0].messages[0]["text"]
    assert ("One, two." in system, "A, B." in system) == (True, True)
