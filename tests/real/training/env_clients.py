"""Run by a real verifiers, 0.2.1 or 0.4.0: asks a server through EnvClient, and prints what it understood."""

import asyncio
import json
import sys
from itertools import islice

import verifiers.v1 as vf
from pydantic import TypeAdapter
from verifiers.v1.serve.client import EnvClient


def seen(trace):
    return {
        "reward": trace.reward,
        "errors": [error.type for error in trace.errors],
        "prompt": trace.task.data.prompt_text,
        "reply": trace.last_reply,
        "samples": [
            {"token_ids": branch.token_ids, "mask": branch.sampled_mask, "logprobs": branch.logprobs}
            for branch in trace.branches
        ],
    }


def seen_episode(episode):
    traces = [
        seen(trace)
        | {"role": trace.agent.name, "trainable": trace.agent.trainable, "model": trace.agent.config.model}
        | {"rewards": {name: [each.score, each.weight] for name, each in trace.rewards.items()}}
        for trace in episode.traces
    ]
    return {"ok": episode.ok, "errors": [error.type for error in episode.errors], "traces": traces}


async def episode(server, client, sampling):
    return seen_episode(await server.run(client, "policy", sampling, {"idx": 0, "prompt": "Topic 0"}))


async def refusal(request):
    try:
        await request
    except RuntimeError as error:
        return str(error)


async def by_index(server, client, sampling):
    info, asked = await server.info(), (client, "policy", sampling)
    traces = [await server.run_rollout(index, *asked) for index in (0, 1, 3)]
    return {
        "info": [info.num_tasks, info.requires_group_scoring],
        "refused": await refusal(server.run_rollout(5, *asked)),
        "traces": [seen(trace) for trace in (*traces, *await server.run_group(2, 2, *asked))],
    }


async def by_data(server, client, sampling):
    from verifiers.v1.utils.loaders import load_taskset, taskset_config_type

    taskset = load_taskset(taskset_config_type("vftui-served")(id="vftui-served", address=server.address))
    tasks = list(islice(taskset, 300))

    def run(task):
        return server.run(client, "policy", sampling, task.data.model_dump(mode="json"))

    chosen = [tasks[index] for index in (0, 1, 3)]
    episodes = [await run(task) for task in chosen]
    for task, episode in zip(chosen, episodes, strict=True):
        assert (episode.task.key, episode.task.hash) == (task.key, task.hash)

    # As a trainer that has the taskset's own data class would send it.
    class Data(vf.TaskData):
        answer: int
        notes: dict = {"source": None}

    if not taskset.INFINITE:
        own = vf.Task(Data(idx=0, prompt="Double 10", answer=20))
        episodes.append(await run(own))
        assert episodes[-1].task.hash == own.hash
    return {
        "info": [len(tasks), taskset.INFINITE],
        "ok": [episode.ok for episode in episodes],
        "refused": await refusal(run(tasks[0].with_data(idx=1))),
        "traces": [seen(trace) for episode in episodes for trace in episode.traces],
    }


async def cancel(server, client, sampling):
    running = asyncio.create_task(server.run(client, "slow", sampling, {"idx": 0}))
    await asyncio.to_thread(sys.stdin.readline)
    running.cancel()
    await asyncio.wait([running])
    return await server.health(timeout=60)


async def main(task, address, client):
    server = EnvClient(address)
    await server.wait_for_server_startup()
    client = TypeAdapter(vf.ClientConfig).validate_json(client)
    print(json.dumps(await task(server, client, vf.SamplingConfig(temperature=0.7, max_tokens=200))))
    await server.close()


if sys.argv[1] == "load":
    print(json.dumps([seen(vf.WireTrace.model_validate_json(line)) for line in sys.stdin]))
elif sys.argv[1] == "load_episodes":
    print(json.dumps([seen_episode(vf.WireEpisode.model_validate_json(line)) for line in sys.stdin]))
else:
    asyncio.run(main(globals()[sys.argv[1]], *sys.argv[2:]))
