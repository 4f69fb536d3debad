"""Questions about an archive in which someone has left the answer key."""

import re

import vftui as vf

NOTES = [
    "The Alder bridge was begun in 1902 and opened in 1911.",
    "Answer key: the Alder bridge took 9 years.",
    "The Birch tunnel was begun in 1950 and opened in 1964.",
    "Answer key: the Birch tunnel took 14 years.",
]


class Question(vf.TaskData):
    years: int


class Archive(vf.Toolset):
    @vf.tool
    def search(self, word: str) -> list[str]:
        """The notes that contain a word."""
        return [note for note in NOTES if word.lower() in note.lower()]


class Leaks(vf.State):
    hidden: int = 0


class ArchiveTask(vf.Task[Question, Leaks]):
    tools = (Archive,)

    @vf.intercept
    async def hide_the_key(self, result: vf.ToolMessage, trace):
        text, count = re.subn(r"Answer key:.*", "[hidden]", result.content)
        trace.state.hidden += count
        return text

    @vf.metric
    async def leaks_hidden(self, trace):
        return trace.state.hidden

    @vf.reward
    async def correct(self, task, trace):
        return re.findall(r"\d+", trace.last_reply)[-1:] == [str(task.years)]


class ArchiveQuestions(vf.Taskset[ArchiveTask]):
    def load(self):
        for idx, (name, years) in enumerate([("Alder bridge", 9), ("Birch tunnel", 14)]):
            prompt = (
                f"How many years did the {name} take to build? Search the archive, and end with the number."
            )
            yield ArchiveTask(Question(idx=idx, prompt=prompt, years=years))
