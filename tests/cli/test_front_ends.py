from tests.cli.test_commands import THREE_OF_FOUR
from tests.ui.pseudo_terminal import OnTerminal


def test_the_same_config_gives_the_same_summary_with_and_without_the_app(project, endpoint):
    project.config(endpoint, THREE_OF_FOUR, num_rollouts=2)
    headless = project.run(out="plain")
    with OnTerminal(project, "run", "config.toml", "-o", "shown") as terminal:
        terminal.shows("finished")
        terminal.type("q").shows(r"0\.667 +95% CI[\s\S]*6 of 8 scored, 2 errored[\s\S]*shown")
        assert terminal.process.wait(60) == headless.code == 1
    shown = project.vftui("report", "shown", "--json").json
    differing = {name for name, value in headless.json.items() if shown[name] != value}
    assert differing == {"run", "path", "phases", "running_split", "evals"}
    [ours], [theirs] = headless.json["evals"], shown["evals"]
    assert {name for name in ours if ours[name] != theirs[name]} == {"phases", "running_split"}
