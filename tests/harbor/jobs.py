"""Job folders in the shape that Harbor 0.26 writes, for cases that a real job cannot be made to meet cheaply."""

import json

from vftui.engine.importing.harbor_jobs.source import HarborJob

AGENT = {"name": "terminus-2", "model_name": "openai/m"}
ASKED = {"source": "user", "message": "Do it."}


def at(second):
    return f"2026-05-01T10:00:{second:02}Z"


def between(start, end):
    return {"started_at": at(start), "finished_at": at(end)}


def said(text="Done.", **keys):
    return {
        "source": "agent",
        "message": text,
        "metrics": {"prompt_tokens": 100, "completion_tokens": 10},
    } | keys


def trajectory(*steps, **keys):
    numbered = [{"step_id": number, **step} for number, step in enumerate(steps, 1)]
    return {"schema_version": "ATIF-v1.8", "agent": {"name": "a", "version": "1"}, "steps": numbered} | keys


def failure(kind, second=15, message="It failed."):
    return {"exception_type": kind, "exception_message": message, "occurred_at": at(second)}


def config_of(task, agent=AGENT, source="bench"):
    return {"task": {"path": f"/tasks/{task}", "source": source}, "agent": agent}


def write(folder, files):
    """`files` gives text, bytes or JSON by relative path. None leaves one out."""
    for name, content in files.items():
        if content is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            text = content if isinstance(content, str | bytes) else json.dumps(content)
            (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return folder


def add_trial(job, task="t", rewards=1, agent=AGENT, source="bench", files=None, **result):
    """`rewards` is a number, a table or None. Further keys go into its result."""
    write(job, {"job.log": ""} | ({} if (job / "config.json").exists() else {"config.json": {}}))
    config, model = config_of(task, agent, source), agent.get("model_name")
    rewards = {"reward": rewards} if isinstance(rewards, int | float) else rewards
    result = {
        "task_name": f"org/{task}",
        "task_checksum": f"sum of {task}",
        "source": source,
        "config": config,
        "agent_info": {
            "name": agent["name"],
            "version": "1",
            "model_info": model and {"name": model.split("/")[1]},
        },
        "verifier_result": rewards and {"rewards": rewards},
        "reward_valid": bool(rewards),
        "environment_setup": between(0, 4),
        "agent_setup": between(4, 10),
        "agent_execution": between(10, 20),
        "verifier": between(20, 23),
    } | result
    own = {"config.json": config, "result.json": result, "agent/trajectory.json": trajectory(ASKED, said())}
    return write(job / f"{task}__{len(list(job.iterdir())):03}", own | (files or {}))


def read(path):
    """The rollouts in a folder, and the notices on them."""
    source = HarborJob.at(path)
    return list(source.rollouts()), source.notices


def trace_of(job, **keys):
    [rollout], _ = read(add_trial(job, **keys))
    return rollout.traces[0]
