"""The words, marks and colours for the state of a run or a rollout, shared by every screen."""

import os
from collections.abc import Iterable, Mapping

from rich.style import Style
from textual.strip import Strip

from vftui.analysis.figures import Counts
from vftui.core import formatting
from vftui.core.calls import Spend
from vftui.core.interventions import APPROVAL_NOTE
from vftui.core.text import one_line
from vftui.core.timing import Phase
from vftui.core.traces.trace import TRUNCATING_STOPS
from vftui.store.filtering.verdicts import FAILED, PASSED, SCORED, verdict
from vftui.store.rows import BEATEN, SKIPPED, RolloutRow, RunInfo
from vftui.ui.strips import bar, span
from vftui.ui.theme import Palette

_STATUS_MARKS = {
    "starting": ("○", Phase.BOOT),
    "running": ("●", Phase.RUNNING),
    "paused": ("‖", Phase.SETUP),
    "finished": ("✓", Phase.SUCCESS),
    "stopped": ("■", Phase.BOOT),
    BEATEN: ("✗", Phase.CANCELLED),
    "imported": ("↓", Phase.SUCCESS),
    "crashed": ("✗", Phase.ERROR),
    "unreadable": ("!", Phase.ERROR),
}
"""A run's mark, and the phase whose colour it takes."""
UNFINISHED, HELD = "unfinished", "held"
MARKS: dict[str, str] = {PASSED: "✓", FAILED: "✗", SCORED: "○", Phase.ERROR: "!", HELD: "?"}
"""A rollout's mark, by its `phase_word`."""
SAMPLED_PROMPTS = 8
_LEAST_SHARED = 24


def status(name: str, palette: Palette) -> Strip:
    mark, phase = _STATUS_MARKS[name]
    return span(f"{mark} {name}", palette.phases[phase])


def eval_name(run: RunInfo) -> str:
    """Return the models and the variant of a run's first eval."""
    info = run.evals[0]
    models = ", ".join(info.model_name if model == info.model else model for model in info.models)
    return one_line(f"{models} {info.variant}", 1000)


def progress_bar(counts: Counts, scored: Mapping[str, int], width: int, palette: Palette) -> Strip:
    """Draw the rollouts as a bar. `scored` divides the scored ones by the word whose colour they take."""
    done = {**scored, Phase.ERROR: counts.errored, Phase.CANCELLED: counts.cancelled}
    parts = [(count, "━", word_style(word, palette)) for word, count in done.items()]
    return bar([*parts, (counts.unfinished, "─", palette.faint)], width)


def is_cut_off(row: RolloutRow, run: RunInfo) -> bool:
    return not (run.live or row.done or row.phase is Phase.PENDING)


def is_held(row: RolloutRow, run: RunInfo) -> bool:
    """Return whether one of a rollout's tool calls awaits approval."""
    return run.live and not row.done and (row.note or "").startswith(APPROVAL_NOTE)


def _is_skipped(row: RolloutRow) -> bool:
    return not row.counted and row.note == SKIPPED


def phase_word(row: RolloutRow, run: RunInfo) -> str:
    """Return a rollout's phase or that it is held or, once it is scored, whether it passed."""
    if row.phase is Phase.SUCCESS:
        return verdict(row, run)
    if is_held(row, run):
        return HELD
    return SKIPPED if _is_skipped(row) else UNFINISHED if is_cut_off(row, run) else row.phase


def phase_style(row: RolloutRow, run: RunInfo, palette: Palette) -> Style:
    return word_style(phase_word(row, run), palette)


def word_style(word: str, palette: Palette) -> Style:
    """Return the colour of a `phase_word`."""
    if word == HELD:
        return palette.warning + Style(bold=True)
    if word in (FAILED, SCORED):
        return palette.failed if word == FAILED else palette.scored
    phases = {PASSED: Phase.SUCCESS, SKIPPED: Phase.PENDING, UNFINISHED: Phase.PENDING}
    return palette.phases[phases.get(word) or Phase(word)]


def timer(row: RolloutRow, run: RunInfo, now: float) -> str:
    seconds = row.timing.elapsed(run.clock(now))
    return "" if seconds is None else formatting.duration(seconds)


def result(row: RolloutRow, run: RunInfo) -> str:
    """Return a rollout's reward, or why it has none."""
    if _is_skipped(row):
        return "race decided"
    if not row.counted:
        return "not counted: its task left the taskset"
    if is_cut_off(row, run):
        return f"{'crashed' if run.status == 'crashed' else 'stopped'} in {row.phase}"
    if row.phase is Phase.ERROR and (error := row.error):
        # "running: …" would read as a state, and that is where most errors happen anyway.
        where = "" if error.phase in (None, Phase.RUNNING) else f"{error.phase}: "
        return one_line(where + (error.message or error.type))
    if row.phase is Phase.SUCCESS:
        reward = "no reward" if row.reward is None else formatting.score(row.reward, 2)
        cut_by = "limit" if row.stop_condition in TRUNCATING_STOPS else "truncated"
        return f"{reward} {cut_by}" if row.truncated and not row.is_of_several_roles else reward
    return one_line(row.note or "") if run.live else ""


def in_out(spend: Spend) -> str:
    if not spend.metered_calls:
        return ""
    return f"{formatting.tokens(spend.all_input_tokens)}/{formatting.tokens(spend.output_tokens)}"


def preamble_of(prompts: Iterable[str]) -> str:
    """Return what a template or worked examples put before each prompt, which would make every line read alike."""
    distinct = list(set(prompts))
    shared = os.path.commonprefix(distinct) if len(distinct) > 1 else ""  # noqa: RUF071 - not paths
    shared = shared[: (shared.rfind("\n") if "\n" in shared else shared.rfind(" ")) + 1]
    return shared if len(shared) >= _LEAST_SHARED else ""


def after_preamble(prompt: str, preamble: str) -> str:
    return "…" + prompt.removeprefix(preamble) if preamble and prompt.startswith(preamble) else prompt
