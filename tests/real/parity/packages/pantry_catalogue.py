"""The toolset that all rollouts of `pantry` share. verifiers serves one toolset from a module."""

import verifiers.v1 as vf


class CatalogueConfig(vf.SharedToolsetConfig):
    currency: str = "p"


class Catalogue(vf.Toolset[CatalogueConfig]):
    TOOL_PREFIX = "shop"

    async def setup(self) -> None:
        self.prices = {"rice": 3, "salt": 1}

    @vf.tool
    def price(self, item: str) -> str:
        """Say what an item costs."""
        return f"{self.prices[item]}{self.config.currency}"


if __name__ == "__main__":
    Catalogue.run()
