"""For a screen that runs workers."""

from textual import on
from textual.dom import DOMNode
from textual.messages import Prune


class Working(DOMNode):
    @on(Prune)
    def _end_workers(self) -> None:
        """Textual ends them only after the screen's widgets are gone, and one that drew then would crash."""
        self.workers.cancel_node(self)
