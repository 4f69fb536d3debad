"""What a rollout keeps of its work folder."""

import asyncio

import pytest

import vftui as vf
from tests.files.kept import kept
from tests.in_process import run_in_process
from tests.resume.support import tell
from tests.support import KEY
from vftui.config.reading.flags import parse_arguments
from vftui.config.reading.load import load_config
from vftui.core.errors import InputError
from vftui.engine.files import collection, saver, snapshot
from vftui.engine.files.finder import FileFinder
from vftui.runtimes.trees import base
from vftui.runtimes.trees.host import HostTree
from vftui.store.reader import RunReader

ON_THE_HOST = {"runtime": {"type": "subprocess"}}


class Seeded(vf.Task):
    async def setup(self, runtime):
        for name in ("same", "edited", "gone", "touched", "made-executable"):
            await runtime.write(name, f"{name} 1\n".encode())

    async def finalize(self, runtime):
        await runtime.write("edited", b"by the verifier")
        await runtime.write("report", b"by the verifier")

    @vf.reward
    async def one(self):
        return 1


async def run_script(tmp_path, endpoint, script, then=None, **keys):
    async def agent(ctx, runtime, secret):
        await ctx.chat("Hi")
        result = await runtime.run(["sh", "-ec", script, "sh", secret])
        assert result.exit_code == 0, result.stderr
        if then:
            await then()

    endpoint.script = "Done."
    return await run_in_process(tmp_path, endpoint, agent, task=Seeded, harness=ON_THE_HOST, **keys)


async def test_the_changes_between_setup_and_the_verifier_are_kept_once_each(tmp_path, endpoint):
    script = f"""
        cp -p edited before; echo edited 2 > edited; touch -r before edited; rm before gone; touch touched
        chmod +x made-executable; mkdir -p a/.git env/bin empty; echo new > a/new; cp a/new copy; ln -s /etc link
        touch a/.git/HEAD env/pyvenv.cfg env/bin/activate; echo "{KEY} $1" > "env-$1"
    """
    run = await run_script(tmp_path, endpoint, script, prompts=["a", "b"])
    assert kept(run.folder) == kept(run.folder, "1-0")
    assert kept(run.folder) == {
        "edited": ("changed", b"edited 2\n", b"edited 1\n"),
        "gone": ("deleted", None, b"gone 1\n"),
        "made-executable": ("changed", b"made-executable 1\n", b"made-executable 1\n"),
        "a/new": ("created", b"new\n", None),
        "copy": ("created", b"new\n", None),
        "link": ("created", b"/etc", None),
        "env-[redacted]": ("created", b"[redacted] [redacted]\n", None),
        "a/.git/": ("version control", None, None),
        "env/": ("a virtual environment", None, None),
    }
    with RunReader(run.folder) as reader:
        assert reader.column("SELECT count(*) FROM blobs WHERE typeof(body) = 'blob'")[0] == 7


@pytest.mark.parametrize(
    ("keep", "names"),
    [
        (["*.py", "!skip/"], {"a.py"}),
        (["!*.py"], {"b.txt", "gone"}),
        ([".git/"], {".git/HEAD"}),
        ("./a.py", {"a.py"}),
        (False, set()),
    ],
)
async def test_keep_chooses(tmp_path, endpoint, keep, names):
    script = "mkdir skip .git; touch a.py b.txt skip/c.py .git/HEAD; rm gone"
    found = kept((await run_script(tmp_path, endpoint, script, keep=keep)).folder)
    assert {name for name, (change, _, _) in found.items() if change in ("created", "deleted")} == names
    assert found["skip/c.py"][0] == "`keep` does not choose it" if keep else not found


@pytest.mark.parametrize(
    "keep", [3, [], ["!"], ["# a comment"], [1], {"a": 1}, "a,b", "*.{c,h}", "*.c *.h", "[*.c]"]
)
def test_a_wrong_keep_is_refused(keep):
    with pytest.raises(InputError, match=r"keep.*\*\.py"):
        load_config(None, {"model": "m", "taskset": {"id": "arithmetic"}, "keep": keep})


@pytest.mark.parametrize(
    ("flags", "keep"),
    [("--keep *.py --keep !a.py", ["*.py", "!a.py"]), ("--keep all", True), ("--keep 0", False)],
)
def test_the_flag_means_what_it_says(flags, keep):
    overrides = parse_arguments(flags.split()).overrides
    assert load_config(None, {"model": "m", "taskset": {"id": "arithmetic"}, **overrides}).keep == keep


@pytest.mark.parametrize(
    ("patterns", "chosen"),
    [
        (["/app/out/"], {"/app/out/a"}),
        (["/app"], {"/app/b", "/app/out/a", "/app/app/c"}),
        (["!/app/out/*"], {"/app/b", "/app/app/c", "/logs/d"}),
        (["!./app/"], {"/app/b", "/app/out/a", "/logs/d"}),
        (["/out", "/logs/"], {"/app/out/a", "/logs/d"}),
    ],
)
def test_a_pattern_may_spell_a_path_as_the_list_does(patterns, chosen):
    finder = FileFinder(b"/app", patterns)
    paths = ("/app/b", "/app/out/a", "/app/app/c", "/logs/d")
    assert {path for path in paths if finder.chooses(path.encode())} == chosen


async def test_a_cancelled_rollout_keeps_its_files(tmp_path, endpoint):
    written = asyncio.Event()

    async def agent(runtime):
        await runtime.write("a", b"so far")
        written.set()
        await asyncio.Event().wait()

    async def cancel(engine):
        await written.wait()
        await tell(engine, "cancel", "0-0")

    run = await run_in_process(tmp_path, endpoint, agent, watch=cancel, harness=ON_THE_HOST)
    assert run.rows[0].phase == "cancelled"
    assert kept(run.folder) == {"a": ("created", b"so far", None)}


async def test_an_error_and_a_timeout_keep_their_files(tmp_path, endpoint):
    async def fail():
        raise vf.SandboxError("it broke")

    run = await run_script(tmp_path, endpoint, "echo so far > a", then=fail)
    assert run.rows[0].error.type == "SandboxError"
    assert kept(run.folder) == {"a": ("created", b"so far\n", None)}

    async def agent(ctx, runtime):
        (runtime.workdir / "a").write_text("in time")
        await asyncio.Event().wait()

    keys = {"harness": ON_THE_HOST | {"calls_model": False}, "timeout": {"rollout": 0.5}}
    run = await run_in_process(tmp_path, endpoint, agent, **keys)
    assert run.rows[0].stop_condition == "harness_timeout"
    assert kept(run.folder) == {"a": ("created", b"in time", None)}


async def test_past_a_limit_the_source_comes_first_and_the_rest_is_listed(tmp_path, endpoint, monkeypatch):
    monkeypatch.setattr(collection, "MAX_FILES", 3)
    monkeypatch.setattr(collection, "MAX_LEFT_OUT", 3)
    monkeypatch.setattr(base, "MAX_ENTRIES", 40)
    script = "mkdir a b; touch $(seq -f a/%g 60) $(seq -f b/%g 6); seq 999 > solution.py; seq 999 > edited"
    found = kept((await run_script(tmp_path, endpoint, script)).folder)
    assert {name: change for name, (change, _, _) in found.items()} == {
        "solution.py": "created",
        "edited": "changed",
        "b/1": "created",
        "a/": "it holds too many files to list",
        "b/2": "the limit of 3 files was reached",
        "b/3": "the limit of 3 files was reached",
        "./": "3 more paths left out, too many to list",
    }


async def test_a_changed_file_that_was_not_copied_is_kept_without_its_original(
    tmp_path, endpoint, monkeypatch
):
    monkeypatch.setattr(snapshot, "MAX_COPIES", 1)
    found = kept((await run_script(tmp_path, endpoint, "echo longer than before > edited")).folder)
    assert found == {"edited": ("changed", b"longer than before\n", None)}


async def test_a_failure_to_keep_files_is_listed_and_leaves_the_score(tmp_path, endpoint, monkeypatch):
    monkeypatch.setattr(saver, "MAX_SECONDS", 0.01)
    monkeypatch.setattr(HostTree, "list", lambda *_: asyncio.Event().wait())
    run = await run_script(tmp_path, endpoint, "touch a")
    assert run.trace.reward == 1
    [(path, (why, _, _))] = kept(run.folder).items()
    assert (path, why.count("it took over 0.01s")) == ("./", 2)


async def test_a_folder_that_becomes_a_link_after_the_listing_is_not_followed(tmp_path):
    for folder in ("work/a", "private"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "file").write_text(folder)
    tree = HostTree(tmp_path / "work")
    listing = await tree.list([b"."], (), ())
    (tmp_path / "work/a").rename(tmp_path / "moved")
    (tmp_path / "work/a").symlink_to(tmp_path / "private")
    [content] = (await tree.read_some({b"./a/file": listing.entries[b"./a/file"]}, 100)).values()
    assert (content.data, content.problem) == (None, base.UNREADABLE)
