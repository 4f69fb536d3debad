from parity_harness.harness import RestartHarness
from parity_harness.taskset import NoteTaskset

__all__ = ["NoteTaskset", "RestartHarness"]
