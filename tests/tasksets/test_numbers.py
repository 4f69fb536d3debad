from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vftui.tasks.answers import numbers


def last_number(text):
    number = numbers.last_number(text)
    return number.value if number else None


READINGS = {
    "18": ["So 18.", "$18.00", "**18**", "18%", "9*2=<<9*2=18>>18", r"\boxed{\$18}", "5-18", "5 - 18",
           "- 18", "x-18", "(1+2)-18", "5%-18%", "$5-$18", "18 m^2", "18 m²", r"18 \text{cm}^{2}",
           r"18^\circ", "1,2,18", "3, 18", "wait...18", "答案是18。", "１８", "36/2", "$18/hour",
           "is**18**", "it is—18", "3x18", r"2\times18", "18!", "5–18", "18 t of CO2", "18th", "US$18"],
    "-18": ["−18", "is –18.", "-$18", "$-18", "x = - 18", "(-18)", "**-18**", "negative 18", "是-18"],
    "1234567": ["1,234,567.",
                "1{,}234{,}567", r"1\,234\,567", "1\u202f234\u202f567", "12,34,567", "1'234'567"],
    "1500": ["1.5e3", "1.5E+3", r"1.5 \times 10^{3}", "1.5×10³", "1.5 x 10^3"],
    "10000": ["10 000", "10^4", "10**4", "10⁴"],
    "1/2": [".5", "０．５", "0.50", "1/2", "1 / 2", "½", r"\frac{1}{2}", r"$\dfrac12$", "5e-1", "2^{-1}"],
    "-1/2": ["-1/2", r"-\frac{1}{2}", r"\frac{-1}{2}", "-.5", "-½"],
    "3/2": ["1 1/2", "1½", r"1\frac{1}{2}"],
    "7/2": ["3,5"],
    "2469/2": ["1.234,5", "1 234,5"],
    "0": ["0", "-0", "0.0"],
    "-" + "9" * 60: ["-" + "9" * 60],
}  # fmt: skip


@pytest.mark.parametrize(("text", "value"), [(t, value) for value, texts in READINGS.items() for t in texts])
def test_a_number_is_read_as_people_write_it(text, value):
    assert last_number(text) == Fraction(value)


@pytest.mark.parametrize(
    "text",
    ["", "none", "1/0", "3:30", "1.2.3", "1/2/2024", r"\sqrt{2}", "√2", r"2\pi", "x/2",
     r"\frac{x}{2}", r"\frac{2}{x}", "2^x", "2^0.5", "9^999999999", "9^9^9", "1e" + "9" * 30],
)  # fmt: skip
def test_a_piece_of_something_else_is_no_number(text):
    assert last_number(f"From 7 we get {text}" if any(map(str.isdigit, text)) else text) is None


def test_giant_texts_are_read():
    assert last_number("9" * 5_000_000) is None
    assert last_number("1" + ",000" * 1_000_000) is None
    assert last_number("1 " * 2_000_000 + "7" + " word" * 200_000) == 7
    assert last_number("1e999999999") != Fraction(1, 3)


def test_numbers_print_as_written():
    assert [str(last_number(text)) for text in ("1,200", "0.10", "2/6", "4/2")] == [
        "1200",
        "0.10",
        "1/3",
        "2",
    ]


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.text("0123456789,.-/^{}()e *\\frac½²$"), st.integers())
def test_the_last_integer_wins_whatever_comes_before(noise, number):
    str(last_number(noise))
    assert last_number(f"{noise} so it is {number:,}.") == number
