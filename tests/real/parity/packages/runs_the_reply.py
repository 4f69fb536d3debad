"""A harness that asks the model once and runs its reply as a shell script. It needs only an image's own Python."""

import verifiers.v1 as vf

PROGRAM = """
import json, subprocess, sys, urllib.request

url, key, model, prompt = sys.argv[1:]
body = {"model": model, "messages": [{"role": "user", "content": prompt}]}
headers = {"authorization": "Bearer " + key, "content-type": "application/json"}
reply = urllib.request.urlopen(urllib.request.Request(url + "/chat/completions", json.dumps(body).encode(), headers))
subprocess.run(json.load(reply)["choices"][0]["message"]["content"], shell=True, check=True)
"""


class RunsTheReply(vf.Harness[vf.HarnessConfig]):
    async def launch(self, ctx, trace, runtime, endpoint, secret, mcp_urls, data):
        return await runtime.run_program(
            ["python3", "-c", PROGRAM, endpoint, secret, ctx.model, data.prompt], {}
        )


__all__ = ["RunsTheReply"]
