"""A simulated user who may speak first, in an endless taskset. A stop or max_turns ends the talk."""

import itertools

import verifiers.v1 as vf


class Talk(vf.State):
    heard: list[str] = []
    over: bool = False


class Quizzer(vf.User[vf.UserConfig, Talk]):
    async def setup_task(self, task) -> None:
        self.left = task.idx + 1

    async def respond(self, message: str) -> vf.Messages:
        self.state.heard.append(message)
        self.state.over = self.left == 0
        self.left -= 1
        return [{"role": "user", "content": f"{self.left} to go."}]


class QuizTaskConfig(vf.TaskConfig):
    user: vf.UserConfig = vf.UserConfig()


class QuizConfig(vf.TasksetConfig):
    task: QuizTaskConfig = QuizTaskConfig()


class QuizTask(vf.Task[vf.TaskData, Talk, QuizTaskConfig]):
    user = Quizzer

    @vf.stop
    async def quiz_over(self, trace: vf.Trace) -> bool:
        return trace.state.over

    @vf.reward
    async def heard(self, trace: vf.Trace) -> float:
        return len("|".join(trace.state.heard))

    @vf.metric
    async def talk(self, trace: vf.Trace) -> dict[str, float]:
        messages = len(trace.branches[-1].messages)
        return {"turns": trace.num_turns, "messages": messages, "truncated": trace.is_truncated}


class QuizTaskset(vf.Taskset[QuizTask, QuizConfig]):
    INFINITE = True

    def load(self):
        for idx in itertools.count():
            yield QuizTask(vf.TaskData(idx=idx, prompt=None if idx % 2 else f"Quiz {idx}."), self.config.task)


__all__ = ["QuizTaskset"]

if __name__ == "__main__":
    Quizzer.run()
