"""Reads a verifier's output for evidence that its tests never started.

Most verifiers install their test runner first, and write a reward of 0 whatever went wrong. The evidence does not say
whose fault that was, and an agent can print any of it, so `HarborTask` checks it against a run with no agent.
"""

import re
from dataclasses import dataclass
from itertools import takewhile

_RUNNERS = frozenset(
    (
        "pytest",
        "py.test",
        "uv",
        "uvx",
        "tox",
        "nox",
        "npx",
        "jest",
        "vitest",
        "mocha",
        "bats",
        "rspec",
        "ctrf",
    )
)
_INSTALLERS = frozenset(
    ("apt", "apt-get", "apk", "curl", "wget", "git", "pip", "pip3", "npm", "python", "python3")
)
# Where a common package's module has another name.
_MODULES = {
    "beautifulsoup4": "bs4",
    "opencv_python": "cv2",
    "opencv_python_headless": "cv2",
    "pillow": "pil",
    "pyyaml": "yaml",
    "scikit_image": "skimage",
    "scikit_learn": "sklearn",
}
_LONGEST_LINE = 400


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


_STARTED = _any_of(
    r"^=+ (test session starts|ERRORS|FAILURES) =",  # pytest
    r"^(=+ )?(\d+ (passed|failed|errors?|skipped)\b.*|no tests ran) in \d",
    r"^ImportError while loading conftest",
    r"^Ran \d+ tests? in ",  # unittest
    r"^\s*(Tests:?|Test Suites:|Test Files) +\d",  # Jest and Vitest
    r"^\s*\d+ (passing|failing)\b",  # Mocha
    r"^(--- (PASS|FAIL): |(ok|FAIL) *\t)",  # Go
    r"^(running \d+ tests?$|test result: )",  # Cargo
    r"^((not )?ok \d+|\W+ ?tests \d+$)",  # TAP, as from Bats, and Node's own runner
    r"Tests run: \d+, Failures: ",  # Maven
    r"^\d+ examples?, \d+ failures?",  # RSpec
    r"^\d+% tests passed",  # CTest
)
_REPORT = re.compile(r'<testsuites?[\s>]|"results"\s*:\s*\{\s*"(tool|summary)"|"reportFormat"\s*:\s*"CTRF"')
_INSTALL_FAILED = _any_of(
    r"^[EW]: (Failed to fetch|Unable to (fetch|locate package))",  # apt
    r"^(ERROR|WARNING): .*(temporary error|network error|unable to select packages)",  # apk
    r"^(Error: )?(Failed to download metadata for repo|Cannot find a valid baseurl)",  # dnf and yum
    r"^curl: \((5|6|7|16|18|22|28|35|52|55|56|60|92)\) ",
    r"^(wget: (unable to resolve|bad address|can't connect|download timed out)|Connecting to .* failed: )",
    r"^fatal: unable to access 'http",  # git
    r"^ERROR: (No matching distribution found|Could not install packages due to|HTTP error \d)",  # pip
    r"^pip\._vendor\.\S+(Timeout|Connection|Protocol)Error",
    r"^(error:|\s*×) (Failed to (fetch|download)|Request failed after|No solution found when resolving)",  # uv
    r"^failed to download https?://",  # uv's installer
    r"^npm (error|ERR!) code (EAI_AGAIN|ENOTFOUND|ETIMEDOUT|ECONN\w+|E(NET|HOST)UNREACH|ENOTCACHED|E429|E5\d\d)",
    r"^error: failed to (get|download|fetch) ",  # Cargo
    r"^go: .*(dial tcp|i/o timeout)",
    r"^\[ERROR\] .*Could not transfer artifact",  # Maven
)
# A failure to reach the container itself, or a service beside it, is how a test finds that the agent's server is down.
_LOCAL_SERVER = re.compile(
    r"^(curl|wget|Connecting|fatal).*(\b(localhost|127\.0\.0\.1|0\.0\.0\.0)\b|(host:|connect to) [\w-]+(\s|$))"
)
# How an installer's message goes on after the line that says that it failed.
_GOES_ON = re.compile(
    r"\s|$|([EW]|ERROR|WARNING|hint|note|Caused by):|npm |\[(notice|ERROR)\]|Retrying|Giving up"
)
_MISSING = _any_of(
    r": ([\w.+-]+): (?:command )?not found$",
    r"No module named '?(\w+)",
    r"^error: Failed to spawn: `([\w.+-]+)`",
    r"error: unrecognized arguments: --(ctrf)\b",
)
_INSTALLS = re.compile(r"^[^#\n]*?\b(?:(?:install|add)\s|uvx\s|uv run\s)(.*)", re.MULTILINE)
_RUNS_TESTS = re.compile(
    rf"^[^#\n]*\b({'|'.join(map(re.escape, _RUNNERS))}|unittest|uv run|mvn|(npm|yarn|pnpm|go|cargo) (run )?test)\b",
    re.MULTILINE,
)
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")


@dataclass(frozen=True, slots=True)
class StartFailure:
    """What kept a verifier's tests from starting."""

    failed_install: str | None
    """The last line in which an installer said that it had failed, or else the last of a script that broke off."""
    missing: dict[str, str]
    """For each program or module that was not there, the line that said so."""

    def lacks_an_installer_of(self, other: "StartFailure") -> bool:
        """Whether an installer, such as curl, was missing here and not in the other run."""
        return bool(_INSTALLERS & (self.missing.keys() - other.missing.keys()))

    def __str__(self) -> str:
        lines = filter(None, (self.failed_install, *list(self.missing.values())[-2:]))
        return ", then ".join(f'"{line.strip():.200}"' for line in lines)


def find_start_failure(script: str, output: str, files: str, has_reward: bool = True) -> StartFailure | None:
    """The evidence, if there is any. `script` is test.sh, and `files` the text of the reports and logs that it left."""
    script, printed = script.replace("\\\n", " "), _lines(output)
    lines = [*printed, *_lines(files)]
    before = list(takewhile(lambda line: not _STARTED.search(line), lines))
    failures = [
        at
        for at, line in enumerate(before)
        if _INSTALL_FAILED.search(line) and not _LOCAL_SERVER.search(line)
    ]
    failure = before[failures[-1]] if failures else None
    missing = {
        found[found.lastindex or 0].lower(): line for line in lines if (found := _MISSING.search(line))
    }
    # A failed install is often harmless, as when the image has the package already.
    wanted = _installed_by(script) if failure else set()
    if len(before) < len(lines) or _REPORT.search(files):
        missing = {name: line for name, line in missing.items() if name in wanted and "No module" in line}
        return StartFailure(failure, missing) if missing else None
    if missing.keys() & (wanted | _RUNNERS):
        return StartFailure(failure, missing)
    # Else the failure must be the last that happened, but for the script's own words.
    if failure and not failure.startswith(("W:", "WARNING")) and _RUNS_TESTS.search(script):
        after = (printed if failures[-1] < len(printed) else lines)[failures[-1] + 1 :]
        if all(_GOES_ON.match(line) or line.strip() in script for line in after):
            return StartFailure(failure, missing)
    # As under `set -e`. There are more ways to break an installer than any list of messages holds.
    if not has_reward and _RUNS_TESTS.search(script) and any(printed):
        return StartFailure(next(filter(None, reversed(printed))), {})
    return None


def _lines(text: str) -> list[str]:
    return [line[:_LONGEST_LINE].rstrip() for line in _COLOUR.sub("", text).splitlines()]


def _installed_by(script: str) -> set[str]:
    """The packages that a script installs, by their own names and their modules'."""
    words = (word for rest in _INSTALLS.findall(script) for word in re.split("[;&|>#]", rest)[0].split())
    names = {found[0].lower() for word in words if (found := re.match(r"[A-Za-z][\w+-]*", word.strip("'\"")))}
    modules = {name.replace("-", "_") for name in names}
    return names | {_MODULES.get(module, module) for module in modules}
