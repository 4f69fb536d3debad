"""A package with a harness of its own, which reads its skills and is launched again for each turn."""

import verifiers.v1 as vf
from openai import AsyncOpenAI

__all__ = ["Apprentice", "Lesson", "Lessons"]

LIST = 'cd learned && for file in */*; do echo "$file: $(cat "$file")"; done; sawing/start'


class Apprentice(vf.Harness[vf.HarnessConfig]):
    SUPPORTS_RESUME = SUPPORTS_SKILLS = APPENDS_SYSTEM_PROMPT = True
    NEEDS_CONTAINER = False

    async def setup(self, runtime):
        await self.install_skills(runtime, "learned")

    async def launch(self, ctx, trace, runtime, endpoint, secret, mcp_urls, data):
        system, prompt = self.resolve_prompt(data)
        skills = (await runtime.run(["sh", "-c", LIST], {})).stdout
        said = [vf.UserMessage(content=prompt)] if isinstance(prompt, str) else prompt
        messages = [{"role": "system", "content": f"{system}\n{skills}{self.config.tool_timeout}"}]
        messages += [{"role": message.role, "content": message.content} for message in said]
        async with AsyncOpenAI(base_url=endpoint, api_key=secret) as client:
            await client.chat.completions.create(model=ctx.model, messages=messages)
        return vf.ProgramResult(exit_code=0, stdout="", stderr="")

    @vf.metric
    async def skills(self, trace):
        return len(self.config.skills)


class Practice(vf.Task):
    async def setup(self, runtime):
        await runtime.write("kit/sawing/SKILL.md", b"from the runtime")
        await runtime.write("kit/gluing/SKILL.md", b"from the runtime")


class LessonsConfig(vf.TasksetConfig):
    skill: str = ""


class Lessons(vf.Taskset[Practice, LessonsConfig]):
    def load(self):
        skills = [{"runtime": "kit"}, self.config.skill]
        return [
            Practice(vf.TaskData(prompt="Begin.", system_prompt="Learn.", skills=skills), self.config.task)
        ]


class LessonConfig(vf.EnvConfig):
    pupil: vf.AgentConfig = vf.AgentConfig()


class Lesson(vf.Env[LessonConfig]):
    async def run(self, task, agents):
        async with agents.pupil.interaction(task) as pupil:
            first = await pupil.turn()
            await pupil.turn(f"Why {first.last_reply}?")
