"""Name the colours of a card. Its front is in the prompt, and a tool shows its back."""

import base64
import re
import struct
import zlib

import vftui as vf

COLOURS = {"red": (220, 30, 30), "green": (30, 170, 60), "blue": (30, 60, 220), "yellow": (250, 220, 30)}


def square(colour, size=64):
    """A PNG of one colour, drawn by hand so that the sample needs no image library."""
    header = struct.pack(">IIBBBBB", size, size, 8, 2, 0, 0, 0)
    pixels = zlib.compress((b"\0" + bytes(COLOURS[colour]) * size) * size)
    png = b"\x89PNG\r\n\x1a\n"
    for chunk in (b"IHDR" + header, b"IDAT" + pixels, b"IEND"):
        png += struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    url = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return vf.ImageUrlContentPart(image_url=vf.ImageUrlSource(url=url))


class Sides(vf.TaskData):
    front: str
    back: str


class Card(vf.Toolset):
    async def setup_task(self, task):
        self.back = task.back

    @vf.tool
    def turn_over(self):
        """Show the back of the card."""
        return ["The back of the card:", square(self.back)]


class CardTask(vf.Task[Sides]):
    tools = (Card,)

    @vf.reward
    async def both_colours(self, task, trace):
        named = re.findall(rf"\b({'|'.join(COLOURS)})\b", trace.last_reply.lower())
        return named == [task.front, task.back]


class Cards(vf.Taskset[CardTask]):
    def load(self):
        ask = (
            "This is the front of a card. Turn it over, then reply with two colours: the front's, the back's."
        )
        for idx, (front, back) in enumerate([("red", "blue"), ("green", "yellow"), ("blue", "green")]):
            prompt = [vf.UserMessage(content=[vf.TextContentPart(text=ask), square(front)])]
            yield CardTask(Sides(idx=idx, prompt=prompt, front=front, back=back))
