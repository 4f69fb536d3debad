import re

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BY_NAME = {page.name: page for page in PAGES}
assert len(BY_NAME) == len(PAGES), "the tests name a page by its file's name, so no two may share one"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", BY_NAME[page].read_text(), re.DOTALL | re.MULTILINE)


def every_block(language):
    return [(page.name, number) for page in PAGES for number in range(len(blocks(page.name, language)))]
