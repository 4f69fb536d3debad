"""`vftui themes`"""

import contextlib
from typing import Annotated

from vftui.cli.options import positional


def themes(name: Annotated[str | None, positional("NAME")] = None) -> None:
    """Print the folder for your own themes, and check the files in it.

    With NAME, print that theme's TOML.
    """
    import tomli_w

    from vftui.cli.printing import say
    from vftui.core.errors import InputError
    from vftui.ui.theme_files import all_tables, themes_folder

    tables, problems = all_tables()
    for problem in problems:
        say(f"warning: skipped a theme: {problem}")
    if name is None:
        with contextlib.suppress(OSError):
            themes_folder().mkdir(parents=True, exist_ok=True)
        print(themes_folder())
    elif name in tables:
        print(tomli_w.dumps(tables[name]), end="")
    else:
        raise InputError(f"there is no theme '{name}'. The themes are: {', '.join(tables)}.")
