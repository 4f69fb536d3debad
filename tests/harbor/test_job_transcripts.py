"""The transcripts and usage of an imported Harbor job."""

import base64
import os

import pytest

from tests.harbor.jobs import ASKED, add_trial, at, between, read, said, trace_of, trajectory
from vftui.core.calls import Usage
from vftui.core.messages import images_of, text_of

MAIN = "agent/trajectory.json"


def shape(trace):
    return [(n.parent, n.message.role, text_of(n.message.content), n.sampled, n.label) for n in trace.nodes]


def image(path):
    return {"type": "image", "source": {"media_type": "image/png", "path": path}}


def delegating(**reference):
    return said("Ask.", observation={"results": [{"subagent_trajectory_ref": [reference]}]})


@pytest.mark.parametrize("version", ["ATIF-v1.0", "ATIF-v1.8"])
def test_a_step_gives_a_reply_its_call_and_its_results(tmp_path, version):
    extra = {"cache_creation_input_tokens": 20, "reasoning_output_tokens": 4}
    step = said(
        "Look.",
        reasoning_content="Hm.",
        tool_calls=[{"tool_call_id": "c", "function_name": "ls", "arguments": {"path": "é"}}],
        observation={"results": [{"source_call_id": "c", "content": "a.txt"}, {"content": "Go on."}]},
        metrics={
            "prompt_tokens": 100,
            "cached_tokens": 30,
            "completion_tokens": 10,
            "cost_usd": 0.5,
            "extra": extra,
        },
    )
    agent = {"model_name": "m", "tool_definitions": [{"type": "function", "function": {"name": "ls"}}]}
    steps = trajectory(ASKED, step, said("Mine.", llm_call_count=0), schema_version=version, agent=agent)
    totals = {"n_input_tokens": 150, "n_cache_tokens": 30, "n_output_tokens": 12, "cost_usd": 0.75}
    trace = trace_of(tmp_path, files={MAIN: steps}, agent_result=totals)
    assert shape(trace) == [
        (None, "user", "Do it.", False, None),
        (0, "assistant", "Look.", True, None),
        (1, "tool", "a.txt", False, None),
        (2, "user", "Go on.", False, None),
        (3, "assistant", "Mine.", False, None),
    ]
    reply, [call] = trace.nodes[1].message, trace.calls
    assert (reply.reasoning_content, reply.tool_calls[0].arguments) == ("Hm.", '{"path":"é"}')
    assert (call.prompt_node, call.node, call.model, call.tools[0].name) == (0, 1, "m", "ls")
    assert call.usage == Usage(50, 10, 30, 4, 0.5, 20)
    assert [total.usage for total in trace.totals] == [Usage(100, 12, 30, 4, 0.75, 20)]


def test_subagents_and_continuations_are_branches_and_copies_count_once(tmp_path):
    copied = {"is_copied_context": True}
    summary = {
        "source": "system",
        "message": "Summarized.",
        "extra": {"context_management": {"type": "compaction", "boundary": "replace"}},
        "observation": {
            "results": [{"subagent_trajectory_ref": [{"trajectory_path": "/logs/agent/s.json"}]}]
        },
    }
    aside = said("Aside.", extra={"is_sidechain": True, "agent_id": "x"})
    files = {
        MAIN: trajectory(
            *(ASKED, aside, delegating(trajectory_id="one"), summary),
            subagent_trajectories=[trajectory(said("Helped."), trajectory_id="one")],
            continued_trajectory_ref="more.json",
        ),
        "agent/s.json": trajectory(ASKED | copied, said("Ask.") | copied, said("In short.")),
        "agent/more.json": trajectory(
            said("Before.") | copied, said(), continued_trajectory_ref="trajectory.json"
        ),
    }
    trace = trace_of(tmp_path, files=files)
    assert shape(trace) == [
        (None, "user", "Do it.", False, None),
        (None, "assistant", "Aside.", True, "subagent"),
        (0, "assistant", "Ask.", True, None),
        (None, "assistant", "Helped.", True, "subagent"),
        (2, "assistant", "In short.", True, "compaction"),
        (None, "assistant", "Before.", False, None),
        (5, "assistant", "Done.", True, None),
    ]
    assert [call.node for call in trace.calls] == [1, 2, 3, 4, 6]


def test_a_step_that_resumes_a_session_does_not_repeat_it(tmp_path):
    first = [ASKED | {"timestamp": at(1)}, said("One.", timestamp=at(2))]
    files = {
        MAIN: None,
        "steps/b/agent/trajectory.json": trajectory(*first),
        "steps/a/agent/trajectory.json": trajectory(*first, ASKED, said("Two.")),
        "steps/a/verifier/test-stdout.txt": "1 failed",
    }
    steps = [
        {
            "step_name": name,
            "verifier_result": {"rewards": {"reward": reward}},
            "agent_result": {"n_input_tokens": 100, "n_output_tokens": 10},
            "agent_execution": between(start, start + 5),
            "verifier": between(start + 5, start + 7),
        }
        for name, reward, start in (("b", 1, 10), ("a", 0, 20))
    ]
    trace = trace_of(
        tmp_path, rewards=0.5, files=files, step_results=steps, agent_execution=None, verifier=None
    )
    assert [(node[0], node[2]) for node in shape(trace)] == [
        (None, "Do it."),
        (0, "One."),
        (1, "Do it."),
        (2, "Two."),
    ]
    assert (trace.rewards, trace.metrics) == ({"solved": 0.5}, {"step/b": 1, "step/a": 0})
    assert (len(trace.calls), trace.totals[0].usage) == (2, Usage(200, 20))
    assert [(log.source, log.text) for log in trace.logs] == [("verifier (a)", "1 failed")]
    assert (trace.timing.running.duration, trace.timing.scoring.duration) == (15, 2)


def test_a_trial_with_no_trajectory_keeps_its_output_and_invents_no_usage(tmp_path):
    files = {MAIN: None, "agent/oracle.txt": "solved", "verifier/test-stdout.txt": "a" + "." * 10**6 + "z"}
    trace = trace_of(tmp_path, agent={"name": "oracle"}, files=files, agent_result={"n_input_tokens": None})
    assert (trace.nodes, trace.calls, trace.totals, trace.rewards) == ([], [], [], {"solved": 1})
    printed, verified = trace.logs
    assert (printed.source, printed.text) == ("agent: oracle.txt", "solved")
    assert verified.text[0] + verified.text[-1] == "az" and len(verified.text) < 300_000


def test_replies_with_counts_of_zero_have_unknown_usage(tmp_path):
    steps = trajectory(ASKED, said(metrics={"prompt_tokens": 0, "completion_tokens": 0}))
    trace = trace_of(tmp_path, files={MAIN: steps}, agent_result={"n_input_tokens": 0, "n_output_tokens": 0})
    assert (trace.calls[0].usage, trace.totals) == (None, [])
    zeros = {"n_input_tokens": 0, "n_output_tokens": 0, "cost_usd": 0}
    assert trace_of(tmp_path, files={MAIN: None}, agent_result=zeros).totals == []


def test_no_path_or_link_leads_out_of_the_agents_folder(tmp_path):
    secret = tmp_path / "private.json"
    secret.write_text('{"steps": [{"source": "user", "message": "PRIVATE"}]}')
    ways_out = [
        str(secret),
        "../../../private.json",
        "../config.json",
        "link.json",
        "pipe",
        "nul\0",
        "big.png",
    ]
    shown = {"source": "user", "message": [image("images/a.png"), *map(image, ways_out)]}
    steps = trajectory(
        shown,
        *(delegating(trajectory_path=path) for path in ways_out[:-1]),
        continued_trajectory_ref=str(secret),
    )
    files = {MAIN: steps, "agent/images/a.png": b"PNG", "agent/big.png": ""}
    trial = add_trial(tmp_path / "job", files=files, step_results=[{"step_name": "../.."}])
    (trial / "agent/link.json").symlink_to(secret)
    os.mkfifo(trial / "agent/pipe")
    os.truncate(trial / "agent/big.png", 21 << 20)
    (tmp_path / "test-stdout.txt").write_text("PRIVATE")
    (trial / "verifier").symlink_to(tmp_path)
    [rollout], notices = read(trial.parent)
    [trace] = rollout.traces
    assert images_of(trace.nodes[0].message.content) == [
        f"data:image/png;base64,{base64.b64encode(b'PNG').decode()}"
    ]
    assert "PRIVATE" not in repr(trace)
    assert (trace.rewards, len(trace.info["harbor"]["not_read"])) == ({"solved": 1}, 16)
    assert "Files not read: 16" in notices[0]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ('{"steps": [', "is not valid JSON"),
        ("[]", "is not a JSON object"),
        (trajectory(ASKED, schema_version="ATIF-v2.0"), "schema_version"),
        (trajectory(said(metrics={"prompt_tokens": -1})), "steps.0.metrics.prompt_tokens"),
    ],
)
def test_a_damaged_trajectory_is_named_and_costs_only_its_transcript(tmp_path, content, problem):
    trial = add_trial(
        tmp_path, files={MAIN: content}, agent_result={"n_input_tokens": 7, "n_output_tokens": 3}
    )
    [rollout], [notice] = read(tmp_path)
    assert str(trial / MAIN) in notice and problem in notice
    [trace] = rollout.traces
    assert (trace.error, trace.rewards, trace.totals[0].usage) == (None, {"solved": 1}, Usage(7, 3))
