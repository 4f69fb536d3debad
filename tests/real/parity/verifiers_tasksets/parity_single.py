"""One turn: a generator, a config of its own, hooks that use the runtime, weights, mappings and helpers."""

import verifiers.v1 as vf
from pydantic import Field
from verifiers.v1.types import content_text


class SumData(vf.TaskData):
    answer: int
    info: dict = Field(default_factory=dict)


class SumTaskConfig(vf.TaskConfig):
    bonus: float = 0.0


class SumConfig(vf.TasksetConfig):
    count: int = 3
    task: SumTaskConfig = SumTaskConfig()


class SumTask(vf.Task[SumData, vf.State, SumTaskConfig]):
    async def setup(self, runtime: vf.Runtime) -> None:
        await runtime.write("notes/answer.txt", str(self.data.answer).encode())

    async def finalize(self, trace: vf.Trace, runtime: vf.Runtime) -> None:
        trace.info["kept"] = (await runtime.run(["cat", "notes/answer.txt"], {})).stdout

    @vf.metric
    async def shape(self, trace: vf.Trace) -> dict[str, float]:
        return {
            "turns": trace.num_turns,
            "branches": trace.num_branches,
            "truncated": trace.is_truncated,
            "responded": trace.has_response,
            "transcript": len(trace.transcript),
            "tokens_in": trace.num_input_tokens,
            "tokens_out": trace.num_output_tokens,
            "fresh_tokens": trace.usage.prompt_tokens,
            "characters": sum(len(content_text(m.content)) for m in trace.branches[-1].messages),
        }

    @vf.reward(weight=2.0)
    async def correct(self, trace: vf.Trace) -> float:
        return float(vf.extract_boxed_answer(trace.last_reply, strict=True) == trace.info["kept"])

    @vf.reward(weight=0.5)
    async def extras(self, task: SumData, trace: vf.Trace) -> dict[str, float]:
        return {"bonus": self.config.bonus * task.idx, "brief": 1 / trace.metrics["transcript"]}


class SumTaskset(vf.Taskset[SumTask, SumConfig]):
    def load(self):
        for idx in range(self.config.count):
            text = f"Add {idx} and {idx * 3}."
            parts = [vf.types.UserMessage(content=[vf.TextContentPart(text=text)])]
            data = SumData(
                idx=idx,
                name=f"sum-{idx}",
                prompt=parts if idx % 2 else text,
                system_prompt="Box the answer.",
                answer=idx * 4,
                info={"odd": bool(idx % 2)},
            )
            yield SumTask(data, self.config.task)


__all__ = ["SumTaskset"]
