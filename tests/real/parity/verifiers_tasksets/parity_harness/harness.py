"""Runs a program that starts a fresh conversation each round, so that the trace branches."""

from verifiers.v1 import metric
from verifiers.v1.clients import ModelContext
from verifiers.v1.harness import Harness, HarnessConfig
from verifiers.v1.runtimes import ProgramResult, Runtime
from verifiers.v1.trace import Trace

PROGRAM = """
import json, os, sys, urllib.request
url, model, text, rounds = sys.argv[1:]
for _ in range(int(rounds)):
    body = json.dumps({"model": model, "messages": [{"role": "user", "content": text}]}).encode()
    headers = {"Authorization": "Bearer " + os.environ["SECRET"], "Content-Type": "application/json"}
    with urllib.request.urlopen(urllib.request.Request(url + "/chat/completions", body, headers)) as reply:
        text = json.load(reply)["choices"][0]["message"]["content"]
    print(text, os.environ["MARK"], file=open("notes.txt", "a"), flush=True)
"""


class RestartConfig(HarnessConfig):
    rounds: int = 1


class RestartHarness(Harness[RestartConfig]):
    async def setup(self, runtime: Runtime) -> None:
        await runtime.write("agent.py", PROGRAM.encode())

    async def launch(
        self, ctx: ModelContext, trace: Trace, runtime: Runtime, endpoint: str, secret: str, mcp_urls: dict
    ) -> ProgramResult:
        _, prompt = self.resolve_prompt(trace.task.data)
        argv = ["python", "agent.py", endpoint, ctx.model, prompt, str(self.config.rounds)]
        return await runtime.run_program(argv, {**self.config.resolved_env, "SECRET": secret})

    @metric
    async def lines(self, runtime: Runtime) -> float:
        return (await runtime.read("notes.txt")).count(b"\n")
