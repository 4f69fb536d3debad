import pytest
from pydantic import BaseModel

from vftui.tasks.answers.json_answers import read_object


class Score(BaseModel):
    score: int


def test_the_one_fitting_object_is_found():
    assert read_object('Sets like {"a": 1} or {1, 2}.\n```json\n{"score": 3}\n```', Score).score == 3
    for reply in ('{"score": 3', '{"score": 3} or {"score": 4}', '{"score": "high"}', '{"a":' * 5000):
        with pytest.raises(ValueError, match=r"JSON|more than one"):
            read_object(reply, Score)
