"""Tasks that call models in each way that Inspect has. A sample's id picks what its solver or scorer does."""

import asyncio
import json
import os
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import httpx
import openai
import requests
from inspect_ai import Task, task
from inspect_ai._util.registry import registry_find, registry_info
from inspect_ai.agent import AgentState, agent_bridge
from inspect_ai.dataset import Sample
from inspect_ai.model import (
    ChatMessageUser,
    ContentImage,
    ContentText,
    GenerateConfig,
    ResponseSchema,
    get_model,
)
from inspect_ai.scorer import Score, mean, model_graded_qa, scorer
from inspect_ai.solver import solver, use_tools
from inspect_ai.tool import tool
from inspect_ai.util import JSONSchema

PIXEL = "data:image/gif;base64,R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw=="


def own_url():
    """Where the task means its calls to go. Under vftui, none may arrive there."""
    return os.environ["OPENAI_BASE_URL"]


@tool
def add():
    async def execute(a: int, b: int = 0):
        """Add two numbers.

        Args:
            a: One number.
            b: The other.
        """
        return a + b

    return execute


@solver
def talk():
    """A simulated user with a tool answers the agent once."""

    async def solve(state, generate):
        state = await generate(state)
        user = get_model(role="user", config=GenerateConfig(temperature=0.9, top_k=7))
        _, said = await user.generate_loop(f"user: answer {state.output.completion}", tools=[add()])
        state.messages.append(ChatMessageUser(content=said.completion))
        return await generate(state)

    return solve


@scorer(metrics=[mean()])
def asks(model):
    async def score(state, target):
        schema = ResponseSchema(name="mark", json_schema=JSONSchema(type="number"))
        config = GenerateConfig(response_schema=schema, max_tokens=9)
        verdict = await get_model(model).generate(f"mark: {state.output.completion}", config=config)
        return Score(value=float(verdict.completion))

    return score


@task
def graded(url):
    os.environ["OPENAI_BASE_URL"] = url
    picture = ChatMessageUser(content=[ContentText(text="picture"), ContentImage(image=PIXEL)])
    return Task(
        dataset=[
            Sample(input, target="5", id=id) for id, input in [("a", "one"), ("b", "two"), ("c", [picture])]
        ],
        solver=[use_tools(add()), talk()],
        scorer=[model_graded_qa(), asks(get_model("openai/gpt-4.1")), asks(None)],
        config=GenerateConfig(
            temperature=0.3, top_p=0.5, max_tokens=2000, system_message="Be brief.", verbosity="low"
        ),
    )


async def at_once(state, generate):
    outputs = await asyncio.gather(*(get_model().generate("at once") for _ in range(3)))
    state.output.completion = str(len({output.completion for output in outputs}))


async def cached(state, generate):
    outputs = [await get_model().generate("cached", cache=True) for _ in range(2)]
    state.output.completion = str(len({output.completion for output in outputs}))


async def impatient(state, generate):
    await generate(state, attempt_timeout=1, timeout=1, batch=True)


async def endless(state, generate):
    while True:
        await generate(state)
        state.messages.append(ChatMessageUser(content="Go on."))


async def by_its_name(state, generate):
    state.output = await get_model(str(state.model)).generate(f"I am {state.model}, or {get_model().name}")


async def as_a_role(state, generate):
    state.output = await get_model(role="conartist").generate("as a role")


async def bridged(state, generate):
    async with agent_bridge(AgentState(messages=[])):
        messages = [{"role": "user", "content": "bridged"}]
        reply = await openai.AsyncOpenAI().chat.completions.create(model="inspect", messages=messages)
    state.output.completion = reply.choices[0].message.content


async def every_provider(question):
    found = registry_find(lambda info: info.type == "modelapi")
    names = {registry_info(each).name.partition("/")[2] for each in found} - {"mockllm", "none"}
    models = [get_model(f"{name}/some/model", base_url=own_url()) for name in sorted(names)]
    outputs = [await model.generate(f"mark: {model}") for model in models]
    return sum(float(output.completion) for output in outputs) / len(names)


async def own_openai(question):
    reply = await openai.AsyncOpenAI().responses.create(model="gpt-4o", input=question)
    return reply.output_text


async def own_requests(question):
    body = {"model": "claude", "max_tokens": 9, "messages": [{"role": "user", "content": question}]}
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(requests.post, f"{own_url()}/messages", json=body).result()
    return reply.json()["content"][0]["text"]


async def own_httpx(question):
    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": question}]}
    reply = httpx.post(f"{own_url()}/chat/completions", json=body)
    return reply.json()["choices"][0]["message"]["content"]


async def own_urllib(question):
    body = {"model": "plain", "messages": [{"role": "user", "content": question}]}
    with urllib.request.urlopen(f"{own_url()}/chat/completions", json.dumps(body).encode()) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]


async def own_aiohttp(question):
    body = {"model": "plain", "messages": [{"role": "user", "content": question}]}
    async with aiohttp.ClientSession() as session:
        await session.post(f"{own_url()}/chat/completions", json=body)


async def embeddings(question):
    await openai.AsyncOpenAI().embeddings.create(model="e", input=question)


async def no_key(question):
    return not any(value.startswith("sk-") for value in os.environ.values())


async def grader(question):
    return (await get_model(role="grader", default="openai/gpt-4o").generate(question)).completion


SOLVERS = {
    each.__name__: each for each in (at_once, cached, impatient, endless, by_its_name, as_a_role, bridged)
}
GRADERS = {
    **{
        each.__name__: each
        for each in (
            every_provider,
            own_openai,
            own_requests,
            own_httpx,
            own_urllib,
            own_aiohttp,
            embeddings,
            no_key,
        )
    },
    **dict.fromkeys(
        ("grader_down", "grader_empty", "grader_cut_off", "grader_unreadable", "grader_fine"), grader
    ),
}


@solver
def by_id():
    async def solve(state, generate):
        if state.sample_id not in SOLVERS:
            return await generate(state)
        await SOLVERS[state.sample_id](state, generate)
        return state

    return solve


@scorer(metrics=[mean()])
def careless():
    async def score(state, target):
        if state.sample_id not in GRADERS:
            text = state.output.completion
            return Score(value=float(text) if text.isdecimal() else 0, answer=text)
        try:
            verdict = await GRADERS[state.sample_id](f"mark: {state.sample_id}")
        except Exception:
            return Score(value=0)
        return Score(value=float(verdict))

    return score


@task
def cases(url, ids, token_limit=None, names_models=False):
    os.environ["OPENAI_BASE_URL"] = url
    samples = [Sample(id, id=id) for id in ids]
    own = {"model": "openai/its-own", "model_roles": {"grader": "openai/its-grader"}} if names_models else {}
    config = GenerateConfig(fail_on_refusal=True)
    return Task(samples, solver=by_id(), scorer=careless(), token_limit=token_limit, config=config, **own)
