"""The `[gepa]` table, which only `vftui gepa` reads."""

from pydantic import Field

from vftui.config.base import BaseConfig, Count, Number
from vftui.config.client import BaseClientConfig, SamplingConfig


class GepaConfig(BaseConfig):
    num_train: Count = 100
    num_val: Count = 50
    max_total_rollouts: Count = 500
    initial_prompt: str | None = None
    """Unset, it is the tasks' own system prompt."""
    perfect_score: Number = 1.0
    reflection_model: str | None = None
    """Unset, the model under test writes the new prompts."""
    reflection_client: BaseClientConfig = Field(default_factory=BaseClientConfig)
    """What it leaves out comes from the run's client, as for a judge."""
    reflection_sampling: SamplingConfig = Field(default_factory=SamplingConfig)
    reflection_minibatch_size: Count = 3
    reflection_columns: list[str] = Field(default_factory=list)
    """Fields of a task's data to show to the reflection model, such as the answer."""
