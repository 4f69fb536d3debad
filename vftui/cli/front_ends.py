"""The two ways to sit in front of an engine: the app, or plain progress."""

import sys

from vftui.control.spec import EngineSpec


def has_terminal() -> bool:
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr))


def drive(spec: EngineSpec, no_ui: bool, as_json: bool) -> int:
    """Run an engine to its end, print the results, and return the exit code."""
    if no_ui or as_json or not has_terminal():
        from vftui.cli.headless import run_headless

        return run_headless(spec, as_json)
    from vftui.cli.attended import run_attended

    return run_attended(spec)
