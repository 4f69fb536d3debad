"""The folders in which an agent keeps its own files, apart from the task's."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from vftui.core.aio import in_thread
from vftui.core.errors import HarnessError
from vftui.runtimes.base import Runtime
from vftui.runtimes.work_folders import fresh_work_folder, remove_folder

# The argument is the trace's id. Agents that share a runtime must not read each other's settings and sessions.
# Not /tmp by choice: Codex will not put its helper programs there, and tasks do clear it.
_MAKE_HOME = """
for parent in /var/tmp /tmp; do
  first=$parent/vftui-agent
  [ ! -e "$first" ] || [ -O "$first" ] || first=$first-$(id -u)  # An earlier step ran as another user.
  home=$first number=1
  mkdir -p "$parent" || continue
  while :; do
    if mkdir "$home" 2>/dev/null; then printf %s "$1" >"$home/.trace" || break; fi
    [ -e "$home" ] || { echo "cannot make $home" >&2; break; }
    [ -O "$home" ] && [ "$(cat "$home/.trace" 2>/dev/null)" = "$1" ] && printf %s "$home" && exit
    number=$((number + 1)) home=$first.$number
  done
done
exit 1
"""


@asynccontextmanager
async def agent_home(runtime: Runtime, trace_id: str) -> AsyncIterator[str]:
    """A folder for one trace's agent. Its path is the same in a replay."""
    if runtime.ISOLATED:
        made = await runtime.run(["sh", "-c", _MAKE_HOME, "sh", trace_id])
        if made.exit_code:
            raise HarnessError(f"the agent needs a writable /var/tmp or /tmp: {made.stderr.strip()}")
        yield made.stdout
        return
    async with host_folder(runtime, trace_id, "agent") as folder:
        yield str(folder)


@asynccontextmanager
async def host_folder(runtime: Runtime, trace_id: str, name: str) -> AsyncIterator[Path]:
    run = runtime.placement.run
    folder = fresh_work_folder(run, f"{trace_id.removeprefix(f'{run}-')}-{name}")
    try:
        yield folder
    finally:
        await in_thread(partial(remove_folder, folder))
