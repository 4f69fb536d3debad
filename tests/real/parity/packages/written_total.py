"""The agent writes a total to a file, which is the task's one artifact."""

import verifiers.v1 as vf


class TotalTask(vf.Task):
    def runtime_env(self):
        return {"TOTAL": "12"}

    async def setup(self, runtime):
        await runtime.write("/app/entries", b"5\n7\n")

    async def stage_verifier(self, runtime):
        await runtime.write("/app/staged", b"yes")

    @vf.reward(weight=0.5)
    async def total(self, runtime):
        return float(
            (await runtime.run(["sh", "-c", '[ "$(cat /app/total)" = "$TOTAL" ]'], {})).exit_code == 0
        )

    @vf.metric
    async def files(self, runtime):
        found = (await runtime.run(["ls", "/app"], {})).stdout.split()
        return {name: float(name in found) for name in ("entries", "scratch", "staged")}


class TotalTaskset(vf.Taskset[TotalTask]):
    def load(self):
        artifacts = [vf.Artifact(source="/app/total")]
        return [
            TotalTask(
                vf.TaskData(prompt=f"Write {total}", workdir="/app", artifacts=artifacts), self.config.task
            )
            for total in (12, 13)
        ]


__all__ = ["TotalTaskset"]
