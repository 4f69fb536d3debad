"""Stops an agent's commands, and leaves their servers running for the task to grade.

A stopped command loses its program and that program's descendants. A process whose parent has exited is no
descendant, so a daemon lives on, and so does all that an earlier command left. Two kinds of descendant live on too,
if they do not read the input that the program was given, or are in a session of their own:

- one that listens on a TCP port, with its own descendants
- one that a shell started with `&`, which shows in its ignoring SIGINT
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from vftui.runtimes.execution.processes import LABEL_VARIABLE, HostProcess, end_family

_agent_has_ended: ContextVar[Callable[[], bool]] = ContextVar("agent_has_ended", default=lambda: False)

# Argument: the program's process id. Each process is stopped as it is found, so that it cannot fork a child unseen.
# A kept process may write to a pipe that a killed one read, and would die of that, so `cat` reads on in its place.
# A process with no parent in sight is the shell that a container runs the program from, and is outlived by no child.
END_FOREGROUND = """
root=$1
describe() {
  read -r stat < "/proc/$1/stat" || return
  set -- ${stat##*) }
  parent=$2 session=$4 ignored=${31}
}
listens() {
  files=$(ls -l "/proc/$1/fd")
  for table in tcp tcp6; do
    while read -r _ _ _ state _ _ _ _ _ inode _; do
      case $state:$files in 0A:*"socket:[$inode]"*) return 0;; esac
    done < "/proc/$1/net/$table"
  done
  return 1
}
is_apart() {
  [ "$parent" != "$wrapper" ] || return
  [ "$session" != "$root_session" ] || [ -c "/proc/$1/fd/0" ] || [ ! "/proc/$1/fd/0" -ef "/proc/$root/fd/0" ]
}
read_on() {
  ls -l "/proc/$1/fd" | while read -r mode rest; do
    case $mode:$rest in l$2*" -> pipe:"*) rest=${rest% -> *}; echo "/proc/$1/fd/${rest##* }";; esac
  done
}
exec > /dev/null 2>&1
describe "$root" && kill -STOP "$root" || exit 0
root_session=$session root_ignored=$ignored wrapper= found=" $root " killed=$root servers=" " more=1
[ "$parent" != 0 ] || wrapper=$root
while [ "$more" ]; do
  more=
  for folder in /proc/[0-9]*; do
    pid=${folder#/proc/}
    case $found$servers in *" $pid "*) continue;; esac
    describe "$pid" || continue
    case $found in *" $parent "*) ;; *) continue;; esac
    if is_apart "$pid" && listens "$pid"; then
      servers="$servers$pid "
    elif is_apart "$pid" && [ $((ignored & ~root_ignored & 2)) != 0 ]; then
      found="$found$pid " more=1
    else
      kill -STOP "$pid"
      found="$found$pid " killed="$killed $pid" more=1
    fi
  done
done
for pipe in $(for pid in $killed; do read_on "$pid" r; done; [ ! "$wrapper" ] || read_on "$root" -w); do
  { cat <&3 3<&- & } 3< "$pipe"
done
kill -KILL $killed
exit 0
"""


@contextmanager
def sparing_servers(agent_has_ended: Callable[[], bool]) -> Iterator[None]:
    """For tasks started inside: once the agent has ended, cancelling a command leaves its servers running."""
    token = _agent_has_ended.set(agent_has_ended)
    try:
        yield
    finally:
        _agent_has_ended.reset(token)


def spares_servers() -> bool:
    return _agent_has_ended.get()()


async def end_on_host(pid: int, label: str) -> None:
    """End the foreground of a program that is one of this machine's processes."""
    if not Path("/proc/self/stat").exists():  # As on macOS, where only what is no descendant lives on.
        end_family(pid)
        return
    env = {"PATH": os.defpath, LABEL_VARIABLE: label}
    script = await HostProcess.start(
        ["/bin/sh", "-c", END_FOREGROUND, "sh", str(pid)], env, Path("/"), None, 1
    )
    await script.exited.wait()
    script.close()
