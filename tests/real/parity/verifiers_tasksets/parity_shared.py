import verifiers.v1 as vf


class Almanac(vf.Toolset[vf.SharedToolsetConfig]):
    TOOL_PREFIX = "book"

    async def setup(self) -> None:
        self.words = {"coin": ["round", "metal"]}

    @vf.tool
    def look_up(self, word: str) -> list[str]:
        """Say what a word means."""
        return self.words[word]


if __name__ == "__main__":
    Almanac.run()
