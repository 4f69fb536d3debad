"""A run from the first release goes on with the request defaults that it began with."""

import sqlite3
from contextlib import closing

from tests.resume.support import resume, start
from tests.support import solve
from vftui.engine.resume.first_release import _OLD_RUBRIC_PROMPT


def as_the_first_release_stored_it(project, *lines):
    """Takes out of a run's config the lines that were that release's defaults."""
    config = project.path / "out" / "config.toml"
    text = config.read_text()
    for line in lines:
        assert line in text
        text = text.replace(line, "")
    config.write_text(text)
    with closing(sqlite3.connect(project.path / "out" / "run.db")) as database, database:
        database.execute("UPDATE evals SET identity = json_remove(identity, '$.request_defaults')")


def test_a_run_stored_with_chat_resumes_with_chat(project, endpoint):
    project.config(endpoint, client={"provider": "openai", "dialect": "chat"})
    start(project)
    as_the_first_release_stored_it(project, 'dialect = "chat"')
    assert 'dialect = "chat"' in resume(project, "--num_tasks=3").notices[0]
    assert resume(project, "--num_tasks=4").json["rollouts"]["scored"] == 4
    assert [call.dialect for call in endpoint.calls] == ["chat"] * 4


def test_a_run_stored_with_claudes_old_defaults_keeps_them(project, endpoint):
    sampling = {"max_tokens": 8192, "output_config": {"effort": "high"}}
    project.config(endpoint, model="claude-opus-4-7", client={"dialect": "messages"}, sampling=sampling)
    start(project)
    as_the_first_release_stored_it(project, "max_tokens = 8192", '[sampling.output_config]\neffort = "high"')
    config = project.path / "out" / "config.toml"
    config.write_text(config.read_text().replace("[sampling]", '[sampling]\nreasoning_effort = "high"'))
    with closing(sqlite3.connect(project.path / "out" / "run.db")) as database, database:
        database.execute("""UPDATE evals SET identity = json_set(
            json_remove(identity, '$.settings."sampling.max_tokens"', '$.settings."sampling.output_config.effort"'),
            '$.settings."sampling.reasoning_effort"', 'high')""")
    endpoint.script = solve
    resume(project, "--num_tasks=3")
    assert resume(project, "--num_tasks=4").json["rollouts"]["scored"] == 4
    settings = [call.body | {"messages": None} for call in endpoint.calls]
    assert settings == settings[:1] * 4


def test_rescoring_an_older_run_with_its_own_config_buys_no_verdict_again(project, endpoint):
    verdict = '{"verdicts": [{"name": "fair", "verdict": "yes"}]}'
    endpoint.script = lambda call: verdict if call.model == "claude-opus-4-7" else solve(call)
    project.write("rubric.json", '{"criteria": [{"name": "fair", "text": "It is fair."}]}')
    judge = {"id": "rubric", "path": "rubric.json", "model": "claude-opus-4-7", "dialect": "messages"}

    def configure(judge, **keys):
        project.config(
            endpoint, num_tasks=2, taskset={"id": "arithmetic", "task": {"judges": [judge]}}, **keys
        )

    old = {"prompt": _OLD_RUBRIC_PROMPT, "sampling": {"max_tokens": 8192}}
    configure(judge | old, harness={"runtime": {"type": "subprocess"}})
    start(project)
    as_the_first_release_stored_it(project)
    configure(judge)
    result = project.vftui("rescore", "out", "config.toml", "--json")
    assert (result.json["reward"]["mean"], len(endpoint.calls)) == (2, 4)
