"""The child process behind `math_equal`: it is sent pairs of answers, and says whether any pair is equal."""

import logging
import signal
from decimal import Decimal
from typing import Any

import sympy  # type: ignore[import-untyped, unused-ignore]
from math_verify import LatexExtractionConfig, grader, parse  # type: ignore[import-untyped, unused-ignore]

from vftui.core.child.channel import Channel

_SIGNIFICANT_DIGITS = 6
_DIGITS_OF_A_DOUBLE = 15


def main(channel: Channel) -> None:
    logging.disable()
    # math-verify rounds to six places, so all small numbers are equal. Its tuples, sets and equations all end here.
    grader.sympy_numeric_eq = _same_value
    _equal("x+1", r"\frac{1}{2}")  # Loads the grammar, so that no comparison is charged for it.
    while request := channel.receive():
        # With no handler the kernel ends the process, even inside C code or after its parent has gone.
        # The timer counts processor time, so a busy machine does not change a score.
        signal.setitimer(signal.ITIMER_PROF, request["seconds"])
        equal = any(_equal(*pair) for pair in request["pairs"])
        signal.setitimer(signal.ITIMER_PROF, 0)
        channel.send(equal=equal)


def _equal(*answers: str) -> bool:
    # Only the first match: after LaTeX that it cannot read, math-verify would take any number in there.
    expected, given = (
        parse(
            f"\\boxed{{{answer}}}",
            [LatexExtractionConfig(boxed_match_priority=0)],
            extraction_mode="first_match",
            parsing_timeout=None,
        )
        for answer in answers
    )
    return bool(grader.verify(expected, given, timeout_seconds=None))


def _same_value(a: Any, b: Any, *_: int) -> bool:
    """Whether two expressions are equal, apart from the rounding of their decimals."""
    if isinstance(a, sympy.MatrixBase | sympy.MatrixExpr) or isinstance(
        b, sympy.MatrixBase | sympy.MatrixExpr
    ):
        a, b = a.doit(), b.doit()
        both = isinstance(a, sympy.MatrixBase) and isinstance(b, sympy.MatrixBase)
        return both and a.shape == b.shape and all(map(_same_value, a.flat(), b.flat()))
    if not (isinstance(a, sympy.Expr) and isinstance(b, sympy.Expr)):
        return False
    # Asked for a percentage, one answer says 10 and another 10%.
    a_percent, b_percent = grader.get_pct_val(a), grader.get_pct_val(b)
    if a_percent is not None and b_percent is None and _same_value(a_percent, b):
        return True
    if b_percent is not None and a_percent is None and _same_value(a, b_percent):
        return True
    rounded = a.has(sympy.Float), b.has(sympy.Float)
    a, b = _exact(a), _exact(b)
    if a.is_number and b.is_number and _same_number(a, b, rounded):
        return True
    if not any(rounded):
        return bool(a == b)
    ours, theirs = (sympy.expand(side).as_coefficients_dict() for side in (a, b))
    if ours.keys() == theirs.keys() and all(_same_number(ours[term], theirs[term], rounded) for term in ours):
        return True
    if not (variables := a.free_symbols | b.free_symbols):
        return False
    ours, theirs = (sympy.expand(side).as_coefficients_dict(*variables) for side in (a, b))
    return ours.keys() == theirs.keys() and all(
        _same_number(ours[term], theirs[term], rounded) for term in ours
    )


def _exact(value: Any) -> Any:
    return value.xreplace({number: sympy.Rational(str(number)) for number in value.atoms(sympy.Float)}).doit()


def _same_number(a: Any, b: Any, rounded: tuple[bool, bool]) -> bool:
    if a == b:
        return True
    if not (a.is_number and b.is_number and a.is_finite and b.is_finite):
        return False
    if (rounded[0] and _is_rounded_from(a, b)) or (rounded[1] and _is_rounded_from(b, a)):
        return True
    try:
        return bool((a - b).evalf(strict=True, maxn=1000) == 0)
    except sympy.PrecisionExhausted:  # Of the difference, or of a part of it that is zero.
        return bool(abs(a.evalf(60) - b.evalf(60)) <= abs(a.evalf(60)) / 10**50)


def _is_rounded_from(decimal: Any, value: Any) -> bool:
    """Whether `decimal` is `value`, rounded or cut to six significant digits or more."""
    if not (_terminates(decimal) and decimal and value.is_real):
        return False
    written = Decimal(str(decimal.evalf(28))).normalize()
    digits, error = len(written.as_tuple().digits), abs(decimal - value).evalf(30)
    first_place = sympy.Rational(10) ** written.adjusted()
    if digits > _DIGITS_OF_A_DOUBLE and decimal.q > 1 and error < abs(decimal) / 10**_DIGITS_OF_A_DOUBLE:
        return True  # 0.30000000000000004
    if _terminates(value):
        return digits >= _SIGNIFICANT_DIGITS and bool(
            abs(decimal - value) <= first_place / 10 ** (digits - 1) / 2
        )
    if digits >= _SIGNIFICANT_DIGITS and error < first_place / 10 ** (digits - 1):
        return True
    sixth_digit, sixth_place = first_place / 10 ** (_SIGNIFICANT_DIGITS - 1), sympy.Rational(1, 10**6)
    if written.adjusted() == -2:  # Six places, as in 0.083333, are near enough to six digits.
        return bool(error <= sixth_place / 2)
    # A short one may have ended in zeros, and a long one in noise.
    return bool(error <= (sixth_digit if digits < _SIGNIFICANT_DIGITS else min(sixth_digit, sixth_place)) / 2)


def _terminates(number: Any) -> bool:
    return bool(number.is_Rational and pow(10, number.q.bit_length(), number.q) == 0)
