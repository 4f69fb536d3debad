"""Toolsets from `toolsets()`: one for each rollout, and one that the config may leave out."""

import verifiers.v1 as vf
from pantry_catalogue import Catalogue, CatalogueConfig


class Stock(vf.State):
    jars: int = 0


class ShelfConfig(vf.ToolsetConfig):
    room: int = 10


class Shelf(vf.Toolset[ShelfConfig, Stock]):
    async def setup_task(self, task) -> None:
        self.label = task.id

    @vf.tool
    async def store(self, jars: int, note: str = "") -> dict:
        """Put jars on the shelf.

        Those that do not fit are left.
        """
        self.state.jars = min(self.config.room, self.state.jars + jars)
        return {"shelf": self.label, "jars": self.state.jars, "note": note}

    @vf.tool(name="topple")
    def fail(self) -> str:
        """Pull the shelf over."""
        raise ValueError("it is fixed to the wall")


class PantryTaskConfig(vf.TaskConfig):
    shelf: ShelfConfig = ShelfConfig()


class PantryConfig(vf.TasksetConfig):
    task: PantryTaskConfig = PantryTaskConfig()
    catalogue: CatalogueConfig = CatalogueConfig()


class PantryTask(vf.Task[vf.TaskData, Stock, PantryTaskConfig]):
    @classmethod
    def toolsets(cls, config: PantryTaskConfig) -> list[vf.Toolset]:
        return [Shelf(config.shelf)]

    @vf.reward(weight=0.5)
    async def jars(self, trace: vf.Trace) -> float:
        return trace.state.jars

    @vf.metric
    async def talk(self, trace: vf.Trace) -> dict[str, float]:
        return {
            "place": self.data.idx,
            "results": len(trace.tool_messages),
            "tools": len(trace.tools),
            "messages": len(trace.messages),
            "tokens_in": trace.num_input_tokens,
            "tokens": trace.num_total_tokens,
        }


class PantryTaskset(vf.Taskset[PantryTask, PantryConfig]):
    @classmethod
    def toolsets(cls, config: PantryConfig) -> list[vf.Toolset]:
        return [Catalogue(config.catalogue)]

    def load(self):
        for name in ("upper", "lower"):
            yield PantryTask(vf.TaskData(id=name, prompt=f"Fill the {name} shelf."), self.config.task)


__all__ = ["PantryTaskset"]

if __name__ == "__main__":
    Shelf.run()
