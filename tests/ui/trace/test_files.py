"""The Files tab."""

from tests.files.kept import FILE, FOLDER, LINK, plant
from tests.ui.driving import lines, paste, text
from tests.ui.trace.test_trace import assert_inert
from tests.ui.traces import press, trace_of
from vftui.store.files import NOT_COMPARED
from vftui.store.reader import RunReader
from vftui.ui.document import plain
from vftui.ui.trace.content.sections import blocks_of, read
from vftui.ui.trace.content.tabs import Tab, count_in, sections_of
from vftui.ui.trace.review import blinded

SOURCE = b"import sys\n\n\ndef add(a, b):\n    return a - b\n\n\nprint(add(*map(int, sys.argv[1:])))\n"


def with_files(run, *rows):
    run.rollout(0).answer().score(1)
    run.commit()
    plant(run.folder, *rows)
    return run


def every_kind(run):
    return with_files(
        run,
        (b"/app/calc.py", FILE, SOURCE.replace(b"a - b", b"a + b"), SOURCE),
        (b"/app/check.sh", FILE | 0o111, b"python calc.py 1 2\n"),
        (b"/app/latest", LINK, b"/etc/passwd"),
        (b"/app/old.txt", None, None, b"one\ntwo\n"),
        (b"/app/plot.png", FILE, b"\x89PNG\0" * 900),
        (b"/app/.git/", FOLDER, None, None, "version control"),
        (b"/logs/verifier/test-stdout.txt", FILE, b"1 passed\n", NOT_COMPARED),
    )


async def test_each_kind_of_file_on_a_small_screen(new_run):
    async with trace_of(every_kind(new_run(1)), (80, 24)) as pilot:

        def shown():
            return " ".join(" ".join(line[1:79] for line in lines(pilot)).split())

        await press(pilot, "8")
        assert (
            "/app/calc.py changed · 83 B · +1 −1 @ line 2 def add(a, b): - return a - b + return a + b"
            in shown()
        )
        assert (
            "executable · +1 + python calc.py 1 2 /app/latest created · link a link to /etc/passwd" in shown()
        )
        await press(pilot, "G")
        assert "deleted · −2 - one - two /app/plot.png created · 4.4 kB A binary file." in shown()
        assert "│ 1 passed /app/.git/ left out Not kept: version control." in shown()
        await press(pilot, "o")
        assert (
            "changed /app/calc.py +1 −1 created /app/check.sh +1 created /app/latest link deleted" in shown()
        )


async def test_names_and_contents_stay_text_and_a_huge_file_is_cut(new_run):
    hostile = "[/b][@click=app.quit]\x1b]0;x\x07\x9b\u202e[b x".encode()
    run = with_files(new_run(1), (b"a" + hostile, FILE, hostile), (b"huge", FILE, b"line\n" * 150_000, b""))
    async with trace_of(run, (80, 24)) as pilot:
        await paste(pilot, "8")
        assert "8 Files·2" in text(pilot)
        assert r"a[/b][@click=app.quit]\x1b]0;x\x07\x9b\u202e[b x" in text(pilot)
        assert_inert(pilot, 1)
        whole = plain(pilot.app.screen.pane.blocks())
        assert len(whole) < 202_000
        assert "No diff: at the start" in whole
        assert "550,000 characters not shown" in whole


def test_a_review_hides_the_files(new_run):
    with RunReader(every_kind(new_run(1)).folder) as reader:
        view = read(reader, 1, None)
    for shown, is_hidden in ((view, False), (blinded(view, 0), True)):
        assert ("1 passed" not in plain(blocks_of(sections_of(Tab.FILES, shown, 80, 0)))) is is_hidden
        assert count_in(Tab.FILES, shown) == (0 if is_hidden else 6)
