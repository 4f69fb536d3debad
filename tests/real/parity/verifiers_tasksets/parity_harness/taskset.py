import verifiers.v1 as vf


class NoteTask(vf.Task):
    @vf.reward
    async def noted(self, trace: vf.Trace, runtime: vf.Runtime) -> dict[str, float]:
        notes = await vf.read_answer_file_or_last_reply(runtime, "notes.txt", trace)
        return {"notes": len(notes), "reply": len(trace.last_reply)}

    @vf.metric
    async def shape(self, trace: vf.Trace) -> dict[str, float]:
        return {"branches": trace.num_branches, "turns": trace.num_turns, "tokens": trace.num_total_tokens}


class NoteTaskset(vf.Taskset[NoteTask]):
    def load(self) -> list[NoteTask]:
        return [
            NoteTask(vf.TaskData(idx=idx, prompt=f"Note {idx}.", system_prompt="Be kind.")) for idx in (0, 1)
        ]
