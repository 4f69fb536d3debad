"""A verifiers v0 environment for legacy.toml. It runs under verifiers 0.2.1 itself."""

import verifiers as vf
from datasets import Dataset


def load_environment(words=("level",)):
    def reversed_exactly(completion, answer):
        return float(vf.Parser().parse_answer(completion) == answer)

    return vf.SingleTurnEnv(
        eval_dataset=Dataset.from_list([{"question": word, "answer": word[::-1]} for word in words]),
        system_prompt="Write the word backwards, and nothing else.",
        rubric=vf.Rubric(funcs=[reversed_exactly]),
    )
