import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from vftui.core.messages import UserMessage
from vftui.core.text import clean
from vftui.core.traces.graph import MessageNode
from vftui.ui.document import Block, Document, wrapped
from vftui.ui.trace.content.messages import BranchStart, PlacedNode, walk


def worked(document):
    while document.is_busy:
        document.work()
    return document


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.text("ab \n\t\r\x1b語é\u0301🙂", max_size=60), st.sampled_from([1, 300]), st.integers(2, 40))
def test_wrapping_fits_the_width_and_loses_only_spaces(piece, times, width):
    result = list(wrapped(piece * times, width))
    assert max(map(cell_len, result)) <= width
    assert "".join("".join(result).split()) == "".join(clean(piece * times).split())


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("one two three", ["one two", "three"]),
        ("a\r\n\n\tb", ["a", "", "    b"]),
        ("0123456789", ["01234567", "89"]),
        ("日本語の文章", ["日本語の", "文章"]),
    ],
)
def test_wrapping(source, expected):
    assert list(wrapped(source, 8)) == expected


@pytest.mark.parametrize("width", [12, 17, 40, 200])
def test_a_search_finds_the_same_wherever_lines_break(width):
    document = Document()
    document.replace(
        [Block("pad " + "x" * n + "Needle in hay\nnee\ndle in hay", label="k ") for n in range(90)]
    )
    document.resize(width)
    document.search("needle  in HAY")
    assert len(worked(document).matches) == 90
    document.replace([*document.blocks[:50], Block("needle in hay")])
    assert len(worked(document).matches) == 51


@given(
    st.text("ab 語", max_size=40),
    st.text("ab 語", max_size=40),
    st.text("ab 語", max_size=40),
    st.integers(12, 60),
)
@settings(max_examples=60)
def test_labels_and_notes_fit_too(text, label, note, width):
    document = Document()
    document.replace([Block(text, margin="  ", label=label, note=note)])
    document.resize(width)
    lines = [line.text for line in worked(document).lines]
    assert max(map(cell_len, lines)) <= width - 2
    assert "".join(lines).replace(" ", "") == (label + text + note).replace(" ", "")


@given(st.lists(st.integers(0, 30), min_size=1, max_size=30))
@settings(max_examples=60)
def test_the_tree_shows_each_message_once_and_each_leaf_as_a_branch(picks):
    parents = [pick % (index + 1) - 1 if pick % (index + 1) else None for index, pick in enumerate(picks)]
    steps = list(walk([MessageNode(parent=parent, message=UserMessage(content="")) for parent in parents]))
    order = [step.node for step in steps if isinstance(step, PlacedNode)]
    assert sorted(order) == list(range(len(parents)))
    assert all(
        order.index(parent) < order.index(node) for node, parent in enumerate(parents) if parent is not None
    )
    forks = sum(isinstance(step, BranchStart) for step in steps)
    assert forks + (parents.count(None) == 1) == len(set(order) - set(parents))
