"""A stop written for verifiers 0.4 reads a reply's citations from the endpoint's own items."""

import vftui
from tests.endpoint import Reply

TASKSET = """
import verifiers.v1 as vf

class Search(vf.Task):
    @vf.stop
    def cited(self, response: vf.Response) -> bool:
        parts = [part for item in response.message.provider_state or [] for part in item["content"]]
        return any(each["url"] == "https://example.org" for part in parts for each in part["annotations"])

    @vf.reward
    def stopped(self, trace):
        return trace.stop_condition == "cited"

class Searches(vf.Taskset[Search]):
    def load(self):
        yield Search(vf.TaskData(prompt="Find it."), self.config.task)
"""


def test_citations_are_kept_when_the_reply_has_no_other_item(project, endpoint):
    citation = {"type": "url_citation", "url": "https://example.org"}
    endpoint.script = Reply(
        "", extra={"content": [{"type": "output_text", "text": "See.", "annotations": [citation]}]}
    )
    vftui.run(
        project.config(endpoint, TASKSET, client={"dialect": "responses"}), output_dir=project.path / "out"
    )
    assert project.rollouts()[0]["rewards"] == {"stopped": 1}
