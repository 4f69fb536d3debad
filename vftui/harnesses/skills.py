"""Gives skills to an agent: as a copy in the folder where it looks, or as a list in its prompt."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from vftui.core.aio import in_thread
from vftui.core.errors import HarnessError, InputError
from vftui.core.folders import leaves, pack_files, walk
from vftui.core.generation import generation_of
from vftui.core.task_data import SkillSource, TaskData
from vftui.runtimes.base import Runtime
from vftui.tasks.task import AnyTask

MAX_SKILL_BYTES = 64 << 20
MAX_SKILL_FILES = 10_000

_NO_FOLDER = 44
# Arguments: a folder of skills, and the folder to merge it into, which may lie inside the first.
# A skill's folder may be a link, which would lead nowhere from the copy if it is relative.
_COPY = f"""
[ -d "$1" ] || exit {_NO_FOLDER}
mkdir -p "$2" && source=$(cd "$1" && pwd -P) && target=$(cd "$2" && pwd -P) || exit
[ "$source" != "$target" ] || exit 0
for entry in "$source"/*; do
  case "$target/" in "$entry"/*) continue;; esac
  if [ -d "$entry" ]; then cp -Rf "$entry/." "$target/${{entry##*/}}" || exit
  elif [ -f "$entry" ]; then cp -f "$entry" "$target" || exit
  fi
done
chmod -R u+w "$target"  # A later source or step copies over it.
"""
_UNPACK = 'mkdir -p "$1" && tar -xof - -C "$1"'
_HEADS = f"""
cd "$1" 2>/dev/null || exit {_NO_FOLDER}
for file in "$PWD"/*/SKILL.md; do
  [ ! -f "$file" ] || {{ printf '\\0%s\\0' "$file" && head -c 8192 "$file"; }} || exit
done
"""
_FRONT_MATTER = re.compile(r"\A\ufeff?---\s*\n(.*?)\r?\n---", re.DOTALL)
_HOW_TO_USE = "These skills hold instructions for some kinds of work. When one fits, read its file first."


def skills_of(task: AnyTask) -> list[SkillSource]:
    data: TaskData = task.data
    return data.skill_sources(generation_of(task))


def skill_files(skill: Path) -> dict[str, Path]:
    """All that a skill's folder on the host holds, by its path in an agent's folder of skills."""
    root, size = skill.resolve(), 0
    if not root.is_dir():
        raise InputError(
            f'there is no folder {skill}. For a folder inside the runtime, write {{runtime = "{skill}"}}.'
        )
    if not (root / "SKILL.md").is_file():
        raise InputError(f"{skill} has no SKILL.md. List each skill's own folder.")
    files = {}
    try:
        for path in walk(root, root):
            if leaves(root, path):
                raise InputError(f"{path} is a link that leaves its skill's folder. Put a copy in its place.")
            files[str(path.relative_to(root.parent))] = path
            size += path.stat().st_size
            if size > MAX_SKILL_BYTES or len(files) > MAX_SKILL_FILES:
                raise InputError(
                    f"{skill} holds over {MAX_SKILL_BYTES >> 20} MB or {MAX_SKILL_FILES:,} files. "
                    "Put it in the image, and name the folder above it as {runtime = PATH}."
                )
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}.") from None
    return files


async def copy_skills(
    runtime: Runtime, skills_dir: str | None, sources: Sequence[SkillSource], target: str
) -> None:
    """Merge a task's `skills_dir`, which may be missing, and then each source into `target`. Later files win."""
    if skills_dir:
        await _run(runtime, _COPY, skills_dir, target)
    for source in sources:
        if isinstance(source, dict):
            name = source["runtime"]
            result = await runtime.run(["sh", "-c", _COPY, "sh", name, target])
        else:
            name, archive = str(source), await in_thread(partial(_packed, source))
            result = await runtime.run(["sh", "-c", _UNPACK, "sh", target], stdin=archive)
        if result.exit_code:
            missing = "the runtime has no such folder" * (result.exit_code == _NO_FOLDER)
            raise HarnessError(
                f"cannot install the skills of {name}: {missing or result.stderr.strip()[-1000:]}"
            )


def _packed(skill: Path) -> bytes:
    return pack_files(skill_files(skill))


async def describe_skills(runtime: Runtime, folder: str | None) -> str:
    """Text for a prompt, with each skill's file and the name and description that open it. Empty for no skills."""
    parts = (await _run(runtime, _HEADS, folder)).split("\0")[1:] if folder else []
    heads = zip(parts[::2], map(_FRONT_MATTER.match, parts[1::2]), strict=False)
    skills = [f"{path}\n{head[1]}" if head else path for path, head in heads]
    return "\n\n".join([_HOW_TO_USE, *skills]) if skills else ""


async def _run(runtime: Runtime, script: str, folder: str, *more: str) -> str:
    result = await runtime.run(["sh", "-c", script, "sh", folder, *more])
    if (
        result.exit_code == _NO_FOLDER
    ):  # As in Harbor, where a set's baseline is its images without the skills.
        runtime.placement.log("skills", f"there is no folder {folder}, so the agent has no skills")
    elif result.exit_code:
        raise HarnessError(f"cannot read the skills in {folder}: {result.stderr.strip()[-1000:]}")
    return result.stdout
