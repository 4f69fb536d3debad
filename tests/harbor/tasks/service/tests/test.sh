#!/usr/bin/env python3
import json, os, pathlib

note = pathlib.Path("note.txt")
print("the judge's word is", os.environ["JUDGE_WORD"])
scores = {
    "reward": int(note.exists() and note.read_text() == "nobody good day!\n"),
    "uid": os.getuid(),
    "word_length": len(os.environ["JUDGE_WORD"]),
    "ignored_files": int(os.path.exists("/tests/notes.private")),
}
pathlib.Path("/logs/verifier/reward.json").write_text(json.dumps(scores))
