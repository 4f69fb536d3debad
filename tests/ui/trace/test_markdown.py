import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from tests.ui.trace.test_wrapping import worked
from vftui.core.text import clean
from vftui.ui import markdown
from vftui.ui.document import Block, Document
from vftui.ui.theme import highlights


def drawn(source, width=60):
    return [
        (line.margin + line.text).removesuffix(" " * ("╭" in line.margin))
        for line in markdown.render(source, width)
    ]


def document_of(source, width):
    document = Document()
    document.replace([Block(source, is_markdown=True)])
    document.resize(width)
    return worked(document)


@pytest.mark.parametrize(
    "source",
    [
        "<answer>42</answer>\n<!-- hidden -->\n<div>\n&amp; &#42; <br>",
        "#### 42\n# a comment ##\n###",
        "2*3*4 and 2 * 3 * 4, x**2 + y**2, (a+b)*c*(d), 2 *3* 4, a**b**c",
        r"\boxed{42} \(x_1 + y_2\) \[ \\ \{a\} \*b\* $a^*b^*$ $*a*$",
        "one\ntwo  \n\n\n  three\\\nfour",
        "3. c\n3. c\n7) g\n\n42.",
        "[text](https://example.com/a_b_ 'title') ![alt](x.png) <https://a.b>\n\n[ref]: https://c.d",
        "__init__ and _x_ and ~~no~~; rm *.py *.txt /tmp/*a*/b; f(*args, **kwargs)",
        "- 5\n+ 3\n- x\n* 2\n\n> 7",
        "Answer\n---\n***\n42\n===",
        "def f():\n\n    return `a` + *b*",
        "| a | b |\n|---|---|\n| 1 | 2 | 3 |",
        "**open and `open",
    ],
)
def test_what_a_scorer_reads_stays_as_it_was_written(source):
    assert drawn(source) == source.split("\n")


def test_emphasis_code_lists_and_tables_are_drawn():
    source = "## A *plan*\n- **Use** `a*b`, ***now***.\n\n|n|name|\n|-|:-:|\n|10|**x**|\n\n```py\n# **a**\n```\n```\nb"
    assert drawn(source) == [
        *("## A plan", "• Use a*b, now.", ""),
        *("n  │ name", "───┼─────", "10 │ x", ""),
        *("╭─ py", "│ # **a**", "╰─", "╭─", "│ b"),
    ]
    item = list(markdown.render(source, 60))[1]
    looks = {(item.text[start:end], look) for start, end, look in item.spans}
    assert looks == {("Use", "bold"), ("a*b", "code"), ("now", "bold"), ("now", "italic")}
    assert drawn(source, 6)[3:6] == ["|n|name|", "|-|:-:|", "|10|x|"]


def test_a_long_reply_is_parsed_in_pieces_that_do_not_show():
    part = "**bold** words\n\n```\n" + "**code**\n" * 700 + "```\n" + "x" * 5000 + " **raw**\n"
    once = ["bold words", "", "╭─", *["│ **code**"] * 700, "╰─", "x" * 5000 + " **raw**"]
    assert drawn(part * 3) == [*once * 3, ""]
    huge = "**a**\n" * (markdown.MOST_CHARS // 6 + 1)
    assert document_of(huge, 40).lines[0].text == "**a**"


def test_code_is_highlighted_only_in_a_language_that_is_known():
    for name in [*markdown._LANGUAGES, "no-such-language", "{r}", ""]:
        line = list(markdown.render(f"```{name}\nx = 1", 40))[1]
        assert bool(line.syntax) == (name in markdown._LANGUAGES)
        assert all(end <= 5 for _, end, _ in (highlights(line.text, line.syntax) if line.syntax else ()))


PARTS = [*"ab1 \n\n*`#>|-\\_<[(語\x1b\t", "**", "```", "- ", "1. ", "\n|-|-|\n", "    ", "word "]


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PARTS), max_size=40).map("".join), st.integers(20, 40))
def test_any_reply_fits_and_loses_only_marks(source, width):
    def kept(text):
        return [character for character in text if character not in " \n\t*`|->•│─┼╭╰"]

    lines = [line.source.margin + line.text for line in document_of(source, width).lines]
    assert max(map(cell_len, lines)) <= width
    assert kept("".join(lines)) == kept(clean(source))
    assert len(drawn(source)) == source.count("\n") + 1


@pytest.mark.parametrize("width", [14, 23, 80])
def test_a_search_finds_what_is_shown(width):
    document = document_of("- some **needle** in `hay`\n```\nsome_long_needle in hay\n```\n" * 20, width)
    document.search("needle in hay")
    assert len(worked(document).matches) == 40
