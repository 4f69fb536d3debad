"""Answers the engine: first it loads a task, then it lists the samples, then it runs them."""

import asyncio
import errno
import traceback

from vftui.core.child.channel import Channel, Json


def main(channel: Channel) -> None:
    loaded = None
    while request := channel.receive():
        try:
            if "load" in request:
                _ignore_env_files()
                from .loading import LoadedTask  # It imports Inspect, which may be missing.

                loaded = LoadedTask(request["load"], channel)
                channel.reply(request, **loaded.describe())
            elif loaded and "list_from" in request:
                channel.reply(request, samples=loaded.batch(request["list_from"]))
            elif loaded and "serve" in request:
                from .serving import serve

                asyncio.run(serve(loaded, channel, request))
                return
        except (Exception, SystemExit) as error:
            if "serve" in request:
                raise
            channel.reply(request, **_failure(error))


def _failure(error: BaseException) -> Json:
    from .rollouts import Refusal

    if isinstance(error, Refusal):
        return {"refusal": str(error)}
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.endswith(".py")]
    own = [
        frame
        for frame in frames
        if "/site-packages/" not in frame.filename and "/lib/python" not in frame.filename
    ]
    own = [frame for frame in own if not frame.filename.startswith(__file__.rpartition("/")[0])]
    place = f" (at {own[-1].filename}:{own[-1].lineno})" if own else ""
    text = "".join(traceback.format_exception_only(error)).strip()
    failure: Json = {"crash": text[-4000:] + place}
    if isinstance(error, OSError) and error.filename:
        failure["is_about_a_file"] = True
        if error.errno == errno.EROFS:
            failure["read_only"] = str(error.filename2 or error.filename)
    return failure


def _ignore_env_files() -> None:
    """Turn off the reading of .env files.

    Inspect and some tasks read a .env from the working folder or above, which would hand them the user's keys.
    """
    try:
        import dotenv
    except ImportError:
        return
    vars(dotenv).update(load_dotenv=lambda *_, **__: False, dotenv_values=lambda *_, **__: {})
