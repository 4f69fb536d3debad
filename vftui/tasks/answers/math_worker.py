"""The child process behind `verify_boxed_math_answer`: a request a line in, a verdict a line out."""

import json
import logging
import signal
import sys


def main() -> None:
    from math_verify import parse, verify  # type: ignore[import-untyped, unused-ignore]

    def equal(*answers: str) -> bool:
        expected, given = (parse(f"\\boxed{{{answer}}}", parsing_timeout=None) for answer in answers)
        return bool(verify(expected, given, timeout_seconds=None))

    logging.disable()
    equal("x+1", r"\frac{1}{2}")  # Loads the grammar, so that no comparison is charged for it.
    for line in sys.stdin:
        expected, given, seconds = json.loads(line)
        # With no handler the kernel ends the process, even inside C code or after its parent has gone.
        # The timer counts processor time, so a busy machine does not change a score.
        signal.setitimer(signal.ITIMER_PROF, seconds)
        verdict = "equal" if equal(expected, given) else "different"
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(f"\n{verdict}", flush=True)


if __name__ == "__main__":
    main()
