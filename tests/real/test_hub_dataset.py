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


def repository_files():
    import pyarrow.parquet

    label = {"class_label": {"names": {"0": "negative", "1": "positive"}}}
    paths = [{"split": split, "path": f"{split}.parquet"} for split in ANSWERS]
    card = {
        "configs": [{"config_name": "mood", "data_files": paths}],
        "dataset_info": {
            "config_name": "mood",
            "features": [{"name": "prompt", "dtype": "string"}, {"name": "answer", "dtype": label}],
            "splits": [{"name": split, "num_bytes": 9, "num_examples": 2} for split in ANSWERS],
        },
    }
    files = {"README.md": f"---\n{json.dumps(card)}\n---\n".encode()}
    for split, answers in ANSWERS.items():
        pyarrow.parquet.write_table(
            pyarrow.table({"prompt": ["a", "b"], "answer": answers}), file := io.BytesIO()
        )
        files[f"{split}.parquet"] = file.getvalue()
    return files


@pytest.fixture
def hub():
    """A stand-in for the hub with one repository. Gives its address, and the files that it has sent."""
    files, sent = repository_files(), []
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
