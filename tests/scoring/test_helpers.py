import subprocess
import sys

import pytest

import vftui as vf
from tests.in_process import run_in_process


@pytest.mark.parametrize(
    ("said", "choice"),
    [
        ("A is weak, so b.", "B"),
        ("C is close.\nFinal verdict: A, not B", "A"),
        ("<think>Verdict: A</think> \\boxed{C} or A", "C"),
        ("<think>Verdict: A", None),
        ("B seems right.\nVerdict: unsure", None),
        ("CAB", None),
        (None, None),
    ],
)
def test_parse_judge_choice(said, choice):
    assert vf.parse_judge_choice(said) == choice


def test_a_choice_is_not_taken_for_one_that_it_starts_with():
    assert vf.parse_judge_choice("Verdict: a+", ["A", "A+"]) == "A+"


@pytest.mark.parametrize(
    ("given", "expected", "same"),
    [
        ("a  b\n\n", "a\nb", True),
        ("1.001 2", "1 2.0", True),
        ("1.0011", "1", False),
        ("1 2", "1", False),
        ("x 1.0", "x 1", False),
        ("nan 1.0", "nan 1", False),
        ("9007199254740993", "9007199254740992", False),
        ("1e999999999", "1", False),
    ],
)
def test_compare_stdout_results(given, expected, same):
    assert vf.compare_stdout_results(given, expected) is same


def test_parse_pytest_outcomes_reads_real_pytest(project):
    project.write(
        "test_it.py",
        """
        import pytest
        @pytest.mark.parametrize("sum", ["1 - 1", "2 - 1"])
        def test_zero(sum): assert sum == "1 - 1", "no - really"
        def test_skipped(): pytest.skip("later")
        def test_known(): pytest.xfail("bug")
        """,
    )
    env = project.env | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-rA", "--color=yes"]
    output = subprocess.run(command, cwd=project.path, env=env, capture_output=True, text=True).stdout
    assert vf.parse_pytest_outcomes(output) == {
        "test_it.py::test_zero[1 - 1]": "PASSED",
        "test_it.py::test_zero[2 - 1]": "FAILED",
        "test_it.py::test_known": "XFAIL",
    }


async def test_the_answer_file_comes_before_the_reply(tmp_path, endpoint):
    class Filed(vf.Task):
        @vf.reward
        async def read(self, trace, runtime):
            await runtime.write("answer", b" 42\n")
            await runtime.write("blank", b"\n")
            paths = ("answer", "blank", "missing")
            trace.stamp(
                read=[await vf.read_answer_file_or_last_reply(runtime, path, trace) for path in paths]
            )
            return 1

    endpoint.script = "said"
    run = await run_in_process(tmp_path, endpoint, task=Filed)
    assert run.trace.info["read"] == ["42", "said", "said"]
