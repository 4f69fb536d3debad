"""The keys that move a cursor, the same in every list."""

from textual.binding import Binding


def moving_keys(prefix: str, noun: str, half_pages: bool = True) -> list[Binding]:
    """For a widget with the actions `move`, `page`, `first` and `last`. `prefix` begins each binding's id."""
    halves = [
        ("ctrl+u", "page(-0.5)", "Half a page up", "half_up"),
        ("ctrl+d", "page(0.5)", "Half a page down", "half_down"),
    ]
    moves = [
        ("up,k", "move(-1)", f"Previous {noun}", "up"),
        ("down,j", "move(1)", f"Next {noun}", "down"),
        ("pageup,ctrl+b", "page(-1)", "Page up", "page_up"),
        ("pagedown,ctrl+f", "page(1)", "Page down", "page_down"),
        *(halves if half_pages else []),
        ("home,g", "first", f"First {noun}", "first"),
        ("end,G", "last", f"Last {noun}", "last"),
    ]
    return [
        Binding(keys, action, what, show=False, id=f"{prefix}.{name}") for keys, action, what, name in moves
    ]
