"""Gives a rollout its own copies of the task's files that its services mount."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from vftui.runtimes.container.compose.model import Service
from vftui.runtimes.container.compose.project import Project


def copy_mounted_files(project: Project, services: Iterable[Service], folder: Path) -> None:
    """Point the services' mounts at copies in `folder`, wherever they could change the task. It blocks."""
    binds = [mount for service in services for mount in service.volumes if mount.type == "bind"]
    written = {mount.source for mount in binds if not mount.read_only}
    copies: dict[str, Path] = {}
    for mount in binds:
        source = mount.source or ""
        path, copy = Path(source), folder / f"mount-{len(copies)}"
        if source in copies:
            copy = copies[source]
        elif source in project.texts:
            copy.write_text(project.texts[source], encoding="utf-8")
            copy.chmod(0o444)
        elif not any(map(path.is_relative_to, project.roots)) or (path.exists() and source not in written):
            continue
        elif path.is_dir():
            shutil.copytree(path, copy, symlinks=True)
        elif path.exists():
            shutil.copy2(path, copy)
        else:
            copy.mkdir()  # As Compose does.
        copies[source], mount.source = copy, str(copy)
