"""Tasks that report their own identity, and rewards that read each other, for verifiers 0.4."""

import verifiers.v1 as vf


class LedgerData(vf.TaskData):
    amounts: dict[str, float | None]


class LedgerTask(vf.Task[LedgerData]):
    async def finalize(self, trace):
        trace.record_reward("opened", 0, weight=2)

    @vf.metric
    async def identity(self, trace):
        return {"hash": int(self.hash[:12], 16), "key": int(trace.task.key[:12], 16), "place": self.data.idx}

    @vf.reward
    async def balance(self, trace):
        opened = trace.rewards["opened"]
        opened.weight = 3
        return len(trace.messages) + trace.num_input_tokens if opened else -1


async def brevity(trace):
    return 1 / len(trace.last_message.content)


class LedgerTaskset(vf.Taskset[LedgerTask]):
    def load(self):
        picture = vf.ImageUrlContentPart(image_url=vf.ImageUrlSource(url="data:image/png;base64,AAAA"))
        talk = [
            vf.UserMessage(content=[vf.TextContentPart(text="Añade"), picture]),
            vf.AssistantMessage(content="Ready."),
            vf.UserMessage(content="Go."),
        ]
        for fields in (
            {"prompt": "Skip me.", "id": "skipped"},
            {"prompt": "Add up.", "idx": 40, "id": "b", "timeout": vf.TaskTimeout(agent=90)},
            {"prompt": talk, "name": "talk", "artifact_max_bytes": 9},
        ):
            yield LedgerTask(LedgerData(amounts={"rent": 1, "tax": None}, **fields), self.config.task)


__all__ = ["LedgerTaskset"]
