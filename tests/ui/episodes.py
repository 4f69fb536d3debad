"""Builds runs of an env with several roles, through the real store."""

from tests.ui.runs import START, StoredRollout, StoredRun
from vftui.core.messages import AssistantMessage, UserMessage
from vftui.core.timing import Phase
from vftui.store.recorder import Recorder

GAME = {"white": "model-a", "black": "model-b", "referee": "model-c"}


def env_run(path, tasks=4, rollouts=1, roles=GAME, **options):
    return StoredRun(path, tasks, rollouts, evals=[{"model": "model-a", "roles": roles}], **options)


class StoredEpisode:
    """Its traces are `StoredRollout`s that share one row."""

    def __init__(self, run, task, number=0, at=0.0, attempt=1):
        self.id = run.rollout(task, number).id
        self.traces = []
        self._run, self._task, self._attempt, self._clock = run, task, attempt, START + at
        self._start = self._clock

    def add(self, role, trainable=True, after=0.0):
        """Begin a trace, `after` seconds into the episode."""
        added = StoredRollout(self._run, self._task, self.id, self._start + after, self._attempt)
        earlier = [each._recorder for each in self.traces]
        added._recorder = Recorder(
            self._run, self.id, self._attempt, added.trace, role, trainable, None, earlier
        )
        self.traces.append(added)
        return added

    def turn(self, agent, heard, said):
        agent.say(UserMessage(content=heard), AssistantMessage(content=said))
        for number in (len(agent.trace.nodes) - 2, len(agent.trace.nodes) - 1):
            self._clock += 1
            agent.trace.nodes[number].timestamp = self._clock
            agent._recorder.save_node(number)


def begin_game(run, task, at=0.0):
    """White has moved twice and black once. Black is at work, and white waits."""
    episode = StoredEpisode(run, task, at=at)
    white, black = episode.add("white").reach(Phase.RUNNING), episode.add("black").reach(Phase.RUNNING)
    episode.turn(white, "You open.", "I take one.")
    episode.turn(black, "White took one.", "I take two.")
    episode.turn(white, "Black took two.", "I take three.")
    white._recorder.is_idle = True
    return episode


def play_game(run, task, white_wins, at=0.0):
    """The winner gets 1 and the loser -1. The referee, who is not trainable, then says who won."""
    episode = begin_game(run, task, at)
    white, black = episode.traces
    white._recorder.is_idle = False
    referee = episode.add("referee", trainable=False, after=12).reach(Phase.RUNNING)
    episode.turn(referee, "Who won?", f"The winner is {'white' if white_wins else 'black'}.")
    black.judge("style", prompt="Was it polite?", verdict="Very polite.")
    black.trace.record_metric("blunders", 2)
    white.score(1 if white_wins else -1, name="won")
    black.score(-1 if white_wins else 1, "max_turns", name="won")
    referee.score(0.5, name="clear")
    return episode


def fill_with_games(run):
    """For a run of 8 tasks: white wins three of four, black fails in one, and one is under way."""
    for task in range(4):
        play_game(run, task, white_wins=task > 0, at=task)
    white, black = begin_game(run, 4, at=4).traces
    black.fail(Phase.RUNNING, "the endpoint is down", "ProviderError")
    white.trace.timing.running.end = black.trace.timing.running.end
    white._save(Phase.ERROR)
    begin_game(run, 5, at=20)
    return run.commit()
