import hashlib
import importlib.util
import io
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest

HUB_SCRIPT = """
from vftui.tasksets.dataset.taskset import DatasetConfig, DatasetTaskset
file = "datasets/owner/set/train.jsonl"
for path, split in (("owner/set", None), ("owner/set", "train"), (file, None), ("owner/set", "dev")):
    try:
        print(DatasetTaskset(DatasetConfig(path=f"hf://{path}", split=split)).select()[0].data.prompt)
    except ValueError as error:
        print(error)
"""


@pytest.fixture(autouse=True)
def _needs_datasets():
    if not importlib.util.find_spec("datasets"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs the data extra")


def test_a_hub_id_goes_through_the_datasets_library(tmp_path):
    """The library reads a folder of that name as it would the hub's repository."""
    (tmp_path / "owner/set").mkdir(parents=True)
    for split in ("train", "test"):
        (tmp_path / f"owner/set/{split}.jsonl").write_text(json.dumps({"prompt": split, "answer": "1"}))
    env = {"HOME": str(tmp_path), "HF_HUB_OFFLINE": "1", "PATH": os.defpath}
    done = subprocess.run(
        [sys.executable, "-c", HUB_SCRIPT], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.stdout.splitlines() == [
        "test",
        "train",
        "train",
        "hf://owner/set has no split 'dev'. Set taskset.split to one of: train, test.",
    ], done.stderr


LABELS_SCRIPT = """
import logging, sys
import datasets
from vftui.tasksets.dataset.config import DatasetConfig
from vftui.tasksets.dataset.rows import read_rows
datasets.config.USE_PARQUET_EXPORT = False  # It would ask a second host, which the stand-in is not.
logging.getLogger("vftui").addHandler(logging.StreamHandler(sys.stdout))
logging.getLogger("vftui").setLevel(logging.INFO)
for split in (None, "validation"):
    try:
        rows = read_rows(DatasetConfig(path="hf://owner/set", subset="mood", split=split))
        print([(row.values["answer"], row.values["answer"].number) for row in rows])
    except ValueError as error:
        print(error)
"""
ANSWERS = {"train": [0, 0], "validation": [1, 0], "test": [-1, -1]}
COMMIT = "c" * 40


def repository_files(subset, features, splits):
    """`splits` has each split's columns."""
    import pyarrow.parquet

    paths = [{"split": split, "path": f"{split}.parquet"} for split in splits]
    card = {"configs": [{"config_name": subset, "data_files": paths}]}
    if features:
        sizes = [{"name": split, "num_bytes": 9, "num_examples": 2} for split in splits]
        card["dataset_info"] = {"config_name": subset, "features": features, "splits": sizes}
    files = {"README.md": f"---\n{json.dumps(card)}\n---\n".encode()}
    for split, columns in splits.items():
        pyarrow.parquet.write_table(pyarrow.table(columns), file := io.BytesIO())
        files[f"{split}.parquet"] = file.getvalue()
    return files


def labelled(*names):
    return {
        "name": "answer",
        "dtype": {"class_label": {"names": {str(n): name for n, name in enumerate(names)}}},
    }


MOODS = (
    "mood",
    [{"name": "prompt", "dtype": "string"}, labelled("negative", "positive")],
    {split: {"prompt": ["a", "b"], "answer": answers} for split, answers in ANSWERS.items()},
)


@pytest.fixture
def hub(request):
    """A stand-in for the hub with one repository, under any id. Gives its address, and the files that it has sent."""
    files, sent = repository_files(*getattr(request, "param", MOODS)), []
    listing = [{"type": "file", "path": name, "size": len(data), "oid": name} for name, data in files.items()]

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            path = unquote(urlsplit(self.path).path)
            asked = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
            name = path.rpartition("/")[2]
            if "/resolve/" in path:
                body = files.get(name)
                sent.extend([name] if body and self.command == "GET" else [])
            elif "/tree/" in path:
                body = json.dumps(listing).encode() if name in (COMMIT, "main") else None
            elif "/paths-info/" in path:
                body = json.dumps([entry for entry in listing if entry["path"] in asked]).encode()
            else:
                body = json.dumps({"id": "owner/set", "sha": COMMIT}).encode()
            self.send_response(200 if body else 404)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("Content-Length", str(len(body or b"")))
            if body:
                self.send_header("ETag", hashlib.sha256(body).hexdigest())
            else:
                self.send_header("X-Error-Code", "EntryNotFound")
            self.end_headers()
            if body and self.command != "HEAD":
                self.wfile.write(body)

        do_GET = do_HEAD = do_POST = answer

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", sent
        server.shutdown()


def test_only_the_split_asked_for_is_downloaded_and_its_labels_have_names(tmp_path, hub):
    url, sent = hub

    def load(**more):
        env = {"HOME": str(tmp_path), "HF_ENDPOINT": url, "HF_HUB_DISABLE_TELEMETRY": "1", **more}
        done = subprocess.run(
            [sys.executable, "-c", LABELS_SCRIPT], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return [line for line in done.stdout.splitlines() if " MB of " not in line]

    hidden = "hf://owner/set (test): the labels are hidden, as field 'answer' is -1 or empty in every row. "
    named = "[('positive', 1), ('negative', 0)]"
    assert load() == [
        "downloading hf://owner/set",
        f"{hidden}Set taskset.split to one of: train, validation.",
        "downloading hf://owner/set",
        named,
    ]
    assert load(HF_HUB_OFFLINE="1") == [f"{hidden}Use a split that has them.", named]
    assert [name for name in sent if name != "README.md"] == ["test.parquet", "validation.parquet"]


def two(**row):
    return {name: [value, value] for name, value in row.items()}


TEXTS = [{"name": name, "dtype": "string"} for name in ("question", "subject")]
MMLU = (
    "all",
    [*TEXTS, {"name": "choices", "sequence": "string"}, labelled(*"ABCD")],
    {split: two(question=split, subject="x", choices=list("1234"), answer=2) for split in ("test", "dev")},
)
MMLU_PRO = two(question="Q", options=list("wxyz"), answer="C", category="x")
MBPP = two(
    task_id=11, prompt="Q", code="def f(): pass", test_imports=["import math"], test_list=["assert f()"]
)
AIME_2024, AIME = two(ID="I-4", Problem="Q", Answer=33), two(id="0", problem="Q", answer="70")
SHOTS = ["--taskset.fewshot", '{"split": "dev", "n": 2, "same": "subject"}']
DRY_RUN = """
import sys, datasets
from vftui.cli.main import main
datasets.config.USE_PARQUET_EXPORT = False
main()
"""


@pytest.mark.parametrize(
    ("hub", "arguments", "tasks", "first"),
    [
        (MMLU, ["mmlu", *SHOTS], 2, {"answer": "C", "subject": "x"}),
        (("default", None, {"test": MMLU_PRO, "validation": MMLU_PRO}), ["mmlu-pro"], 2, {"answer": "C"}),
        (("default", None, {"train": AIME_2024}), ["aime"], 6, {"answer": "33", "year": 2024}),
        (("default", None, {"test": AIME}), ["aime", "--taskset.years=[2026]"], 2, {"year": 2026}),
        (("sanitized", None, {"test": MBPP, "prompt": MBPP}), ["mbpp"], 2, {"tests": "import math\nassert f()"}),
    ],
    indirect=["hub"],
)  # fmt: skip
def test_a_benchmark_loads_from_a_repository_in_its_sources_layout(tmp_path, hub, arguments, tasks, first):
    env = {"HOME": str(tmp_path), "HF_ENDPOINT": hub[0], "HF_HUB_DISABLE_TELEMETRY": "1", "PATH": os.defpath}
    flags = ["-m", "m", "--client.base-url", "http://127.0.0.1:9/v1", "--dry-run", "--json"]
    flags += ["--harness.runtime.type", "subprocess"]  # Nothing runs.
    done = subprocess.run(
        [sys.executable, "-c", DRY_RUN, "run", *arguments, *flags],
        cwd=tmp_path,
        env=env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    plan = json.loads(done.stdout)
    assert (plan["tasks"], {name: plan["first_task"][name] for name in first}) == (tasks, first)
