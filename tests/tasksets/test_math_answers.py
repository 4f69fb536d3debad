import asyncio

import pytest

from vftui.core.errors import TaskError
from vftui.core.threads import in_thread
from vftui.tasks.answers.math_answers import verify_boxed_math_answer
from vftui.tasks.answers.reader import extract_boxed_answer
from vftui.tasksets.dataset.matchers import Matcher, Verdict


def test_the_last_box_is_taken_with_its_braces():
    assert extract_boxed_answer(r"\boxed{1} or \boxed{\frac{1}{2}}.") == r"\frac{1}{2}"
    assert extract_boxed_answer(r"\boxed{\left\{ x \right.}") == r"\left\{ x \right."
    assert extract_boxed_answer("no box") == "no box"
    assert extract_boxed_answer(r"\boxed{1} or \boxed{2", strict=True) == ""


def test_answers_are_compared_by_value():
    pytest.importorskip("math_verify", reason="needs the math extra")
    right = [r"\boxed{0.5}", r"<think>\boxed{3}</think>\boxed{\dfrac{2}{4}}"]
    wrong = [
        r"\boxed{2}",
        "0.5",
        r"<think>\boxed{0.5}",
        r"<think>\boxed{0.5}</think>",
        r"\boxed{}",
        r"\boxed{?&}",
    ]
    assert [reply for reply in right + wrong if verify_boxed_math_answer(reply, r"\frac{1}{2}")] == right
    assert Matcher("math").judge(r"\boxed{2x+2}", [r"So $\boxed{2(x+1)}$."]) == Verdict(True, "2x+2")


async def test_an_endless_comparison_is_an_error_and_leaves_the_loop_free():
    pytest.importorskip("math_verify", reason="needs the math extra")
    slow = asyncio.create_task(
        in_thread(lambda: verify_boxed_math_answer(r"\boxed{9^{9^{9^{9}}}}", "1", timeout_seconds=0.3))
    )
    turns = 0
    while not slow.done():
        turns += 1
        await asyncio.sleep(0)
        if turns > 100:
            await asyncio.wait([slow])
    with pytest.raises(TaskError, match=r"took over 0\.3 s"):
        await slow
    assert turns > 100
    assert verify_boxed_math_answer(r"\boxed{1+1}", "2") == 1.0
