import shutil

import pytest

import vftui as vf
from tests.endpoint import Fault, Reply, ToolUse
from tests.in_process import run_in_process
from tests.runtimes.conformance import sleepers, unique_seconds
from vftui.config.reading.load import load_config
from vftui.core.errors import InputError


def bash(command):
    return ToolUse("bash", {"command": command})


def edit(path, old, new):
    return ToolUse("edit", {"path": path, "old_str": old, "new_str": new})


@pytest.fixture
def run_bash(tmp_path, endpoint):
    def run(task=None, **keys):
        harness = {"id": "bash", "runtime": "subprocess", **keys}
        return run_in_process(tmp_path, endpoint, harness=harness, **({"task": task} if task else {}))

    return run


@pytest.fixture
def results(endpoint, run_bash):
    async def results(*uses, **keys):
        endpoint.script = lambda call: "Done." if call.turn else Reply(tool_calls=list(uses))
        trace = (await run_bash(**keys)).trace
        assert (trace.num_branches, trace.stop_condition) == (1, "agent_completed")
        return endpoint.calls[-1].tool_results

    return results


async def test_a_command_gives_both_streams_in_order_and_its_exit_code(results):
    uses = (
        bash("echo a; echo b >&2; echo $C; exit 3"),
        bash("cat"),
        bash("echo $TEST_KEY."),
        ToolUse("bash", {}),
    )
    assert await results(*uses, env={"C": "c"}) == [
        "a\nb\nc\n[exit code 3]",
        "[no output]",
        ".\n",
        "error: bash needs a string for command.",
    ]


async def test_a_timeout_ends_the_tree_and_keeps_the_output(results):
    seconds = unique_seconds()
    uses = bash(f"echo begun; sleep {seconds} & sleep {seconds}"), bash("echo next")
    seen = await results(*uses, tool_timeout=2)
    assert seen == ["begun\n[timed out after 2 seconds, and was killed]", "next\n"]
    assert sleepers(seconds) == []


async def test_long_output_keeps_its_head_and_tail(results):
    [text] = await results(bash("seq 100000"), max_output_bytes=26)
    assert text == "1\n2\n3\n4\n5\n6\n7\n[… 588869 bytes cut …]\n99999\n100000\n"


async def test_a_long_command_and_one_with_a_nul_both_run(results):
    long, nul = await results(bash(f"wc -c <<'END'\n{'é' * 200_000}\nEND"), bash("echo a\0b"))
    assert (long.strip(), nul.splitlines()[-1]) == ("400001", "ab")


async def test_edit_changes_one_place_and_no_other_byte(results):
    seen = await results(
        bash(r"printf 'aaa\r\n\377 one\n' > f"),
        *(edit("f", "aa", "x"), edit("f", "two", "x"), edit("f", "", "x"), edit("g\0", "a", "x")),
        edit("f", "one", "$1 two"),
        bash(r"printf 'aaa\r\n\377 $1 two\n' | cmp - f && echo same"),
    )
    wanted = ["more than once", "is not in f", "is empty", "not a file", "Edited f.", "same"]
    assert [part in text for part, text in zip(wanted, seen[1:], strict=True)] == [True] * 6


@pytest.mark.parametrize("keys", [{"edit": False}, {"disabled_tools": ["edit"]}])
async def test_edit_can_be_taken_away(results, endpoint, keys):
    assert await results(edit("f", "a", "b"), **keys) == ["error: unknown tool 'edit'"]
    assert endpoint.calls[0].tools == ["bash"]


async def test_a_dead_runtime_is_an_error_and_not_a_zero(endpoint, run_bash):
    class Doomed(vf.Task):
        async def setup(self, runtime):
            shutil.rmtree(runtime.workdir)

        @vf.reward
        async def anything(self):
            return 0

    endpoint.script = Reply(tool_calls=[bash("true")])
    run = await run_bash(Doomed)
    assert (run.traces[0].error.type, run.json["reward"]["mean"], len(endpoint.calls)) == (
        "SandboxError",
        None,
        1,
    )


@pytest.mark.parametrize("compaction", [{"summarize_at_tokens": 2500}, True])
async def test_compaction_is_a_labelled_branch(endpoint, run_bash, compaction):
    def script(call):
        if compaction is True and call.turn >= 3:
            return Fault.overflow()
        if "Write notes" in call.last:
            return f"Ran {call.turn} commands."
        if "your notes" in call.last:
            return "Done."
        return Reply(tool_calls=[bash("true")], usage={"input": 1000 * (call.turn + 1)})

    endpoint.script = script
    trace = (await run_bash(compaction=compaction)).trace
    assert [m["role"] for m in endpoint.calls[-1].messages] == ["system", "user", "user"]
    assert endpoint.calls[-1].last.endswith(f"Ran {2 if compaction is True else 3} commands.")
    assert [node.label for node in trace.nodes if node.sampled] == [None, None, None, "compaction", None]
    assert (trace.num_branches > 1, trace.last_reply, trace.stop_condition) == (
        True,
        "Done.",
        "agent_completed",
    )


@pytest.mark.parametrize(("compaction", "calls"), [(False, 2), (True, 4)])
async def test_an_overflow_that_nothing_cures_is_scored(endpoint, run_bash, compaction, calls):
    endpoint.script = lambda call: Fault.overflow() if call.number else Reply(tool_calls=[bash("true")])
    trace = (await run_bash(compaction=compaction)).trace
    assert (trace.stop_condition, len(endpoint.calls)) == ("context_length", calls)


def test_bash_is_the_default_for_tasks_that_need_a_container(project):
    source = "import vftui as vf\nclass T(vf.Task):\n NEEDS_CONTAINER = True\nclass S(vf.Taskset[T]): ...\n"
    table = {"model": "m", "taskset": {"id": str(project.write("boxed.py", source))}}
    assert load_config(None, table).harness.id == "bash"
    with pytest.raises(InputError, match="no built-in web search"):
        load_config(None, table | {"harness": {"search": True}})
