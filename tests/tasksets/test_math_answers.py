import asyncio
import gzip
import json

import pytest

from tests.support import data_file
from vftui.core.aio import in_thread
from vftui.core.errors import TaskError
from vftui.tasks.answers.formulas.math_answers import math_equal, verify_boxed_math_answer
from vftui.tasks.answers.reader import extract_boxed_answer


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
    assert verify_boxed_math_answer(r"\boxed{2x+2}", r"So $\boxed{2(x+1)}$.") == 1.0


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


# A line holds an expected answer, then answers that are equal (==) or not equal (!=) to it.
PAIRS = {
    "scale": r"""
        6.6\times10^{-34}  == 66\cdot10^{-35}  != 1.6\times10^{-19}  != 6.7\times10^{-34}  != 0
        3^{-61}  == \frac{1}{3^{61}}  != 3^{-60}
        0.0000001  == 10^{-7}  != 0.0000002  != 0  != -0.0000001
        0  == 0.0  == \sin\pi  != 0.0000001  != e^{-100}
        \sqrt{2}\cdot10^{-30}  == \frac{2}{\sqrt2}10^{-30}  != \sqrt{3}\cdot10^{-30}
        1000000  == 10^6  == 1000000.0  != 1000001  != 1000000.4  != 1.000001e6
        123456.7  != 123456.8
        10^{30}+1  != 10^{30}  != 1e30
        \pi  == 3.14159  == 3.141593  == 3.14159265358979  != 3.14  != 3.1416  != \pi+10^{-30}
        \frac13  == 0.333333  == 0.33333333  != 0.333  != 0.3333  != 0.333335
        0.333333  == \frac13  == 0.3333333
        \frac23  == 0.666667  == 0.666666
        \frac1{12}  == 0.083333  != 0.0833
        \frac{100}{3}  == 33.3333  == 33.333333  != 33.33
        \frac13\cdot10^{-20}  == 3.33333e-21  != 3.3e-21
        1  != 0.999999  != 1.000001
        0.3  == 0.30000000000000004  == 0.1+0.2  != 0.300001
        6.02214076e23  == 6.02214e23  != 6.02e23
        \sqrt{3+2\sqrt2}  == 1+\sqrt2  == 2.414214
        10\%  == 10  == 0.1  != 11\%
        12.5  == 12.5\%  != 0.125\%
        \infty  == +\infty  == infinity  != -\infty  != 1e300
    """,
    "inside": r"""
        (1e-20, 2)  == (10^{-20}, 2)  != (2e-20, 2)  != (0, 2)
        (3, 0.0000001)  != (3, 0.0000002)
        \{1e-20, 3e-20\}  == \{3e-20, 10^{-20}\}  != \{1e-20, 2e-20\}
        [0, 1.5e-12)  == [0, 15\times10^{-13})  != [0, 2.5e-12)  != [0, 1.5e-12]
        x = 1.5e-12  == 1.5\times10^{-12}  != x = 2.5e-12
        x < 1.5e-22  == 1.5\times10^{-22} > x  != x < 2.5e-22
        y = 1.5e-20x + 1  == y = 1 + 15\cdot10^{-21}x  != y = 2.5e-20x + 1  != y = 1
        3^{-61}x  != 3^{-60}x
        \frac{x}{3}+\sqrt2  == 0.333333x+1.414214  != 0.33x+1.414214
        \frac{\pi}{3}  == 0.333333\pi  == 1.047198
        1+10^{-20}i  != 1+2\cdot10^{-20}i  != 1
        \begin{pmatrix}1e-20\\1/3\end{pmatrix}  == \begin{pmatrix}10^{-20}\\0.333333\end{pmatrix}
        \begin{pmatrix}1e-20\\1\end{pmatrix}  != \begin{pmatrix}2e-20\\1\end{pmatrix}
    """,
    "e-notation": r"""
        1.5e3  == 1500  == 1.5E+03  == 1.5 x 10^3  != 1.5e4  != 4.5e
        7.2\times10^{12}  == 7.2e12  == 7.2\mathrm{e}12  == 7.2e12 \text{ J}
        0.00001  == 1e-5  == 1e-05  == 10^-5
        0.0005  == 1/2e3  == .5e-3
        2e  == e\cdot2  == 5.43656  != 2
        2e-1  == 0.2  == -1+2e
        2e^3  == e^3\cdot2  != 2000
    """,
    "spelling": r"""
        10000  == 10\,000  == 10{,}000  == 10,\!000  == 10 000  == 10,000  == 10\ 000  != 10  != 0
        1,\!250  == 1250  == 1\,250  == １２５０  == \$1{,}250.00  == 1,250  != 250
        \frac{1}{1000000}  == \frac{1}{1\,000\,000}  == 0.000\,001
        7  == \log_2 128  == $7$  == \(7\)  == x = 7  == 7.  == 7\text{ cm}^2  == 7 cm  == 7 m  == 7 apples  != 7?&1
        -0.003  == −3×10⁻³  == –0.003  == －０．００３
        \frac{\sqrt2\pi}{2}  == √2·π/2  == ½π√2
        3.14  == 3{,}14
        1024  == 2^10  == 2**10  == 2¹⁰
        90^\circ  == 90°  == 90  == 90 degrees
        (1, 250)  == (1,250)  != 1250
        1, 250  == 250, 1
        52_8  == 52_{8}  == 52  != 53_8  != 52_9
        5  == 5 m/s  == 5 cm^2  == 5\,V  == 5 dollars  == **5**  == \approx 5  != 5 x  != 5 or 6  != 5 squared
        2500000  == 2.5 million  == \$2.5\text{ million}  != 2.5
        \frac{31}{30}  == 1.0\overline{3}  == 1 1/30  != 1.\overline{03}
        \frac{\pi}{2}  == pi/2
    """,
    "letters": r"""
        seat  == \text{seat}  == Seat  != east  != \text{east}
        \text{east}  == east  == \textbf{East}  != seat
        ABC  == \text{ABC}  != BAC
        AB  != BA
        Amy  != May
        no  != on
        south west  == \text{south west}  != south east  != south
        seat, 3  == 3, seat  != east, 3
        (dog, god)  != (god, dog)
        Ann and Bob  == Bob, Ann  != Nan and Bob
        xy  == yx  == x\cdot y
        abc  == cba  == b a c
        xyz  == zyx
        mgh  == ghm
        2ab  == 2ba  != 2  != 2bc
        3t  == t\cdot3  != 3  != 3s
        x + c  == c + x  != x + d
        V = IR  == V = RI
        \text{(C)}  == C  == (C)  != B
    """,
}


@pytest.mark.parametrize("kind", PAIRS)
def test_answers_are_equal_as_a_person_would_judge(kind):
    pytest.importorskip("math_verify", reason="needs the math extra")
    misjudged = []
    for line in PAIRS[kind].strip().splitlines():
        expected, *others = line.strip().split("  ")
        misjudged += [(expected, o) for o in others if math_equal(expected, o[3:]) != o.startswith("==")]
    assert misjudged == []


def test_each_math500_solution_matches_its_answer():
    pytest.importorskip("math_verify", reason="needs the math extra")
    with gzip.open(data_file("math500.jsonl.gz")) as lines:
        rows = [json.loads(line) for line in lines]
    assert sum(verify_boxed_math_answer(row["solution"], row["answer"]) for row in rows) == 500
