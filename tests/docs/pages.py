"""Reads the code blocks of the manual, and runs their commands."""

import re
import shlex
import subprocess

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BY_NAME = {page.name: page for page in PAGES}
assert len(BY_NAME) == len(PAGES), "the tests name a page by its file's name, so no two may share one"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", BY_NAME[page].read_text(), re.DOTALL | re.MULTILINE)


def every_block(language):
    return [(page.name, number) for page in PAGES for number in range(len(blocks(page.name, language)))]


def config_for(page, endpoint):
    """The page's first config, with the endpoint's address in place of its own."""
    return blocks(page, "toml")[0].replace("http://127.0.0.1:8000/v1", endpoint.url)


def commands(page, *numbers):
    """The arguments of each command in these `sh` blocks of the page, or in all of them."""
    chosen = [text for number, text in enumerate(blocks(page, "sh")) if number in numbers or not numbers]
    return [shlex.split(line, comments=True)[1:] for line in "".join(chosen).splitlines()]


def succeed(project, lines, *flags):
    """Run each command with the flags added, and return what each printed."""
    printed = []
    for words in lines:
        result = project.vftui(*words, *flags)
        assert result.code == 0, f"{shlex.join(words)}: {result.stderr}"
        printed.append(result.stdout)
    return printed


def shell(project, script):
    return subprocess.run(
        ["sh", "-ec", script], cwd=project.path, env=project.env, capture_output=True, text=True
    )
