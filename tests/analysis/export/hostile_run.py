"""A stored run with one text in every place that a model, a task or a config can put any."""

from tests.ui.runs import StoredRun
from vftui.core.messages import AssistantMessage, SystemMessage, ToolCall, ToolMessage, UserMessage
from vftui.core.text import to_json_text
from vftui.core.timing import Phase

PLACES = (
    *("name", "model", "taskset", "variant", "setting", "value", "field", "group", "system", "question"),
    *("reasoning", "tool", "argument", "broken", "result", "reply", "expected", "given", "reward", "metric"),
    *("judge", "grader", "rubric", "verdict", "kind", "message", "stop"),
)


def hostile_run(path, text, image_url):
    """Each of PLACES holds its own name, a colon and the text. Only task 3 of the second eval mentions a zebra."""
    at = {place: f"{place}:{text}" for place in PLACES}
    evals = [
        {"model": model, "taskset": at["taskset"], "variant": at["variant"]} for model in (at["model"], "b")
    ]
    run = StoredRun(
        path,
        8,
        evals=evals,
        name=at["name"],
        settings={"sampling": {at["setting"]: at["value"]}},
        data=lambda n: {"n": n, at["field"]: at["group"] if n % 2 else "even"},
    )
    parts = [{"type": "text", "text": at["question"]}]
    for url in (image_url, f'data:image/png;base64,AA"{text}', "data:image/svg+xml;base64,PHN2Zy8+"):
        parts.append({"type": "image_url", "image_url": {"url": url}})
    calls = [
        ToolCall(id="1", name=at["tool"], arguments=to_json_text({text: at["argument"]})),
        ToolCall(id="2", name="t", arguments=at["broken"]),
    ]
    for eval_id in (1, 2):
        run.rollout(0, eval_id=eval_id).fail(Phase.SETUP, at["message"], at["kind"])
        for task in range(1, 8):
            rollout = run.rollout(task, eval_id=eval_id).say(
                SystemMessage(content=at["system"]),
                UserMessage(content=parts),
                AssistantMessage(reasoning_content=at["reasoning"], tool_calls=calls),
                ToolMessage(
                    tool_call_id="1", content=at["result"] + " A Zebra." * ((eval_id, task) == (2, 3))
                ),
                AssistantMessage(content=at["reply"]),
            )
            rollout.judge(at["judge"], at["grader"], at["rubric"], at["verdict"])
            rollout.trace.record_metric(at["metric"], 1)
            rollout.trace.record_reward("other", 0)
            rollout.score(
                task > 2 * eval_id, at["stop"], at["reward"], expected=at["expected"], given=at["given"]
            )
    return run.end().folder
