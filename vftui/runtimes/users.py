"""The view of a runtime in which an agent works as the task's `agent_user`."""

from vftui.core.errors import TaskError
from vftui.runtimes.base import Runtime

# Prints the user's home. It needs no program but the shell.
_HOME_OF = """
while IFS=: read -r name _ id _ _ home _ || [ "$name" ]; do
  if [ "$name" = "$1" ] || [ "$id" = "$1" ]; then echo "$home"; break; fi
done < /etc/passwd
"""


async def as_agent_user(runtime: Runtime, user: str | None) -> Runtime:
    if user is None:
        return runtime
    own = runtime.with_env({})
    if not (home := (await own.run(["sh", "-c", _HOME_OF, "sh", user])).stdout.strip()):
        raise TaskError(
            f"agent_user is '{user}', but the image has no such user. Add it there, or in `setup`"
        )
    if (
        await own.with_user(user).run(["sh", "-c", '[ -d "$1" ] && [ -w "$1" ]', "sh", home], cwd="/")
    ).exit_code:
        raise TaskError(
            f"agent_user '{user}' cannot write to its home, {home}. Make that folder, and give it to the user"
        )
    return runtime.with_user(user, home)
