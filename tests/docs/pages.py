import re

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    path = ROOT / page if page == "README.md" else ROOT / "docs" / page
    return re.findall(rf"^```{language}\n(.*?)^```$", path.read_text(), re.DOTALL | re.MULTILINE)


def every_block(language):
    return [(page.name, number) for page in PAGES for number in range(len(blocks(page.name, language)))]
