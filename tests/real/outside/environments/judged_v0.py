"""A v0 environment that is judged through clients of its own. Each row's prompt says through which."""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx
import openai
import requests
import verifiers as vf
from datasets import Dataset


def load_environment(cases, url):
    key = os.environ["JUDGE_KEY"]
    rubric = vf.JudgeRubric(judge_model="judge", judge_prompt="{question}: {response}")
    blocking = openai.OpenAI(base_url=url, api_key=key)
    own = openai.AsyncOpenAI(base_url=url, api_key=key, default_headers={"x-team": "blue"})
    claude = anthropic.AsyncAnthropic(base_url=url.removesuffix("/v1"), api_key=key)
    pool, bearer = ThreadPoolExecutor(1), {"Authorization": f"Bearer {key}"}
    math = vf.MathRubric(timeout_seconds=1e-6)

    def text_of(reply):
        return reply.choices[0].message.content

    async def verdict(case, prompt, completion, answer, state):
        text = f"{answer}: {completion[-1]['content'] if completion else ''}"
        asked = {"model": "judge", "messages": [{"role": "user", "content": text}]}
        match case:
            case "stock":
                return await rubric.judge(prompt, completion, answer, state)
            case "own":
                return text_of(await own.chat.completions.create(**asked))
            case "choices":
                return text_of(await own.chat.completions.create(**asked, n=2))
            case "streamed":
                chunks = await own.chat.completions.create(**asked, stream=True)
                return "".join([c.choices[0].delta.content or "" async for c in chunks if c.choices])
            case "responses":
                return (await own.responses.create(model="judge", input=text)).output_text
            case "anthropic":
                return (await claude.messages.create(**asked, max_tokens=9)).content[0].text
            case "blocking":
                return text_of(blocking.chat.completions.create(**asked))
            case "pool":
                loop = asyncio.get_running_loop()
                return text_of(
                    await loop.run_in_executor(pool, lambda: blocking.chat.completions.create(**asked))
                )
            case "thread":
                replies = []
                thread = threading.Thread(
                    target=lambda: replies.append(blocking.chat.completions.create(**asked))
                )
                thread.start()
                await asyncio.to_thread(thread.join)
                return text_of(replies[0])
            case "httpx" | "requests":
                post = httpx.post if case == "httpx" else requests.post
                reply = post(f"{url}/chat/completions", json=asked, headers=bearer)
                return reply.json()["choices"][0]["message"]["content"]
            case "swallowed":
                try:
                    return text_of(await own.chat.completions.create(**asked))
                except openai.APIError:
                    return "no"
            case "impatient":
                try:
                    return text_of(await asyncio.wait_for(own.chat.completions.create(**asked), 0.2))
                except TimeoutError:
                    return "no"
            case "math":
                boxed = [{"role": "assistant", "content": "\\boxed{1}"}]
                return "yes" if await math.correct_answer(math.parser, boxed, "1") else "no"

    async def judged(prompt, completion, answer, state):
        return {"yes": 1, "no": 0}[await verdict(answer.split()[0], prompt, completion, answer, state)]

    rubric.add_reward_func(judged)
    rows = Dataset.from_list([{"question": case, "answer": case} for case in cases])
    return vf.SingleTurnEnv(eval_dataset=rows, rubric=rubric)
