"""Describes a toolset's `@tool` methods to a model, and calls them with the arguments that it wrote."""

import inspect
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, get_type_hints

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from vftui.core.errors import RolloutError, ToolsetError, blame, describe
from vftui.core.messages import Tool
from vftui.core.secrets import redact
from vftui.core.text import Json, exact_json, well_formed
from vftui.tasks.decorators import Handler, call, handlers, parameters
from vftui.tasks.tools.toolbox import ReadyTool, ToolResult
from vftui.tasks.tools.toolset import AnyToolset, ToolContext, calling_rollout

# Keeps a parameter such as `schema` or `copy` apart from pydantic's own attributes.
_FIELD = "argument_"


def specs_of(toolset: AnyToolset) -> list[Tool]:
    return [_spec(toolset, handler) for handler in handlers(toolset, "tool")]


def tools_of(toolset: AnyToolset, rollout: ToolContext) -> list[ReadyTool]:
    return [
        ReadyTool(_spec(toolset, handler), partial(_run, handler, rollout))
        for handler in handlers(toolset, "tool")
    ]


def _spec(toolset: AnyToolset, handler: Handler) -> Tool:
    with blame(ToolsetError, f"the type hints of {type(toolset).__name__}.{handler.name}"):
        _, schema = _signature(handler.function)
    text = handler.function.__doc__ or ""
    description = (text if toolset._vftui_keeps_indentation else inspect.cleandoc(text)).strip()
    return Tool(name=handler.name, description=description, parameters=schema)


def _signature(method: Callable[..., Any]) -> tuple[type[BaseModel], Json]:
    return _signature_of(getattr(method, "__func__", method), tuple(parameters(method)))


@lru_cache(maxsize=1024)
def _signature_of(function: Callable[..., Any], names: tuple[str, ...]) -> tuple[type[BaseModel], Json]:
    hints, declared = get_type_hints(function, include_extras=True), parameters(function)
    defaults = {name: ... if p.default is p.empty else p.default for name, p in declared.items()}
    fields: Json = {_FIELD + name: (hints.get(name, Any), defaults[name]) for name in names}
    config = ConfigDict(alias_generator=lambda field: field.removeprefix(_FIELD))
    model = create_model(f"{function.__name__}Arguments", __config__=config, **fields)
    return model, model.model_json_schema()


def _read_arguments(model: type[BaseModel], arguments: Json) -> Json:
    try:
        read = model.model_validate(arguments)
    except ValidationError as error:
        # Models often write a list or an object as a string of JSON.
        arguments = dict(arguments)
        for name in {str(problem["loc"][0]) for problem in error.errors() if problem["loc"]}:
            if isinstance(arguments.get(name), str):
                with suppress(ValueError):
                    arguments[name] = exact_json(arguments[name])
        read = model.model_validate(arguments)
    return {field.removeprefix(_FIELD): value for field, value in read}


async def _run(handler: Handler, rollout: ToolContext, arguments: Json) -> ToolResult:
    failed = f"Error executing tool {handler.name}"
    token = calling_rollout.set(rollout)
    try:
        try:
            keywords = _read_arguments(_signature(handler.function)[0], arguments)
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, p['loc']))}: {p['msg']}" for p in error.errors())
            return ToolResult.error(f"{failed}: invalid arguments. {'; '.join(problems)}")
        return ToolResult.of(await call(handler.function, **keywords))
    except RolloutError:
        raise  # Such as a dead runtime. The model is not at fault, so it must not be scored for it.
    except (Exception, SystemExit) as error:
        rollout.trace.log(f"tool {handler.name}", redact(well_formed(traceback.format_exc())))
        return ToolResult.error(f"{failed}: {str(error) or describe(error)}")
    finally:
        calling_rollout.reset(token)
