"""Says what makes two samples of Inspect the same, in a run of its task and in an imported log alike."""

from collections.abc import Sequence
from string import ascii_uppercase

from vftui.core.text import content_key


def source_of(asked: str, target: str | Sequence[str], choices: Sequence[str] | None) -> str:
    """The hash by which a sample pairs. `asked` is the text of its input, as `TaskData.prompt_text` gives it.

    Its id is left out, since that may be only its place after a shuffle. So is the order of its choices.
    """
    by_letter = dict(zip(ascii_uppercase, choices or (), strict=False))
    targets = [by_letter.get(each, each) for each in ([target] if isinstance(target, str) else target)]
    return content_key([asked, sorted(filter(None, targets)), sorted(choices or ())])
