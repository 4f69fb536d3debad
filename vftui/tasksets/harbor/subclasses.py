"""Refuses what a subclass written for verifiers' Harbor classes would change there, and would not change here."""

from vftui.core.errors import TaskError
from vftui.core.task_data import TaskData

_HOOKS = ("stage_tests", "run_verifier", "read_reward_json", "wait_for_health")
_FIELDS = (
    *("env", "healthcheck", "mcp_servers", "upload_environment"),
    *("verifier", "verifier_image", "collect", "compose_host_image"),
)


def check_hooks(cls: type) -> None:
    """Raise TypeError if it overrides or calls a step of verifiers' grading. A helper of its own may have the name."""
    names_in = {
        name: set(code.co_names)
        for base in reversed(cls.__mro__)
        for name, value in vars(base).items()
        if (code := getattr(value, "__code__", None))
    }
    for hook in _HOOKS:
        callers = {name for name, used in names_in.items() if hook in used}
        is_its_own = hook in names_in and callers and hook not in callers
        if (hook in names_in or callers) and not is_its_own:
            raise TypeError(
                f"HarborTask.{hook} is not supported by vftui, and {cls.__name__} counts on it. Override `setup`, "
                "`stage_verifier` or `solved`; `await super().solved(runtime, trace)` uploads and runs the tests"
            )


def check_data(data: TaskData) -> None:
    """Raise TaskError for a field that a copy was given, though only the task's folder is read for it."""
    if given := [name for name in _FIELDS if name in vars(data) and name not in type(data).model_fields]:
        raise TaskError(
            f"task {data.name} is refused: HarborData.{given[0]} is not supported by vftui. "
            "Set it in the task's task.toml, or for variables, override runtime_env"
        )
