"""Task folders, git repositories and registries made from the tasks in tasks/."""

import json
import shutil
import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from vftui.tasksets.harbor import HarborConfig, HarborTaskset

TASKS = Path(__file__).parent / "tasks"


def copy_task(target, source="hello", files=None):
    """`files` gives new text by relative path; None removes the file."""
    shutil.copytree(TASKS / source, target)
    for name, text in (files or {}).items():
        if text is None:
            (target / name).unlink()
        else:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (target / name).write_text(text)
    return target


def load(**keys):
    keys = {key: str(value) if isinstance(value, Path) else value for key, value in keys.items()}
    return list(HarborTaskset(HarborConfig(**keys)).load())


def commit(repository):
    """Commit all that is in the folder, and give the commit's id."""
    env = {"PATH": "/usr/bin:/bin:/usr/local/bin", "HOME": str(repository)}
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init", "-q", "-b", "main"], ["add", "."], ["commit", "-qm", "Tasks"]):
        subprocess.run([*git, *words], env=env, check=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], env=env, text=True).strip()


def listing(name, version, url, revision, *paths):
    tasks = [{"name": Path(p).name, "git_url": url, "git_commit_id": revision, "path": p} for p in paths]
    return {"name": name, "version": version, "description": "Test tasks.", "tasks": tasks}


def write_registry(folder, *listings):
    (folder / "registry.json").write_text(json.dumps(listings, indent=1))
    return folder / "registry.json"


@contextmanager
def serving(folder):
    """The URL of a folder's files."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
