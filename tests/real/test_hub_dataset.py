import importlib.util
import json
import os
import subprocess
import sys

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


def test_a_hub_id_goes_through_the_datasets_library(tmp_path):
    """The library reads a folder of that name as it would the hub's repository."""
    if not importlib.util.find_spec("datasets"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs the data extra")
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
