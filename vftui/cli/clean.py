"""`vftui clean`"""

from typing import Annotated

from vftui.cli.options import positional


def clean(run: Annotated[str | None, positional("RUN")] = None) -> None:
    """Remove what dead runs left behind.

    That is their processes, containers and working folders. Results are not touched.
    Without RUN, every run is cleaned.
    """
    import asyncio

    from vftui.cli.printing import say
    from vftui.core.errors import InputError
    from vftui.core.formatting import count_of
    from vftui.engine.leftovers import remove_leftovers
    from vftui.store.catalog import find_run, known_runs, shown_path
    from vftui.store.reader import RunReader

    total = 0
    for folder in [find_run(run)] if run else [folder for folder in known_runs() if not folder.is_live()]:
        try:
            with RunReader(folder) as reader, folder.owned():
                total += asyncio.run(remove_leftovers(reader))
        except InputError as error:
            if run:
                raise
            say(f"skipped {shown_path(folder)}: {error}")
    print(f"Removed {count_of(total, 'leftover')}." if total else "Nothing was left behind.")
