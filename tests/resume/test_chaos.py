from tests.resume.chaos import survive


def test_five_kills_change_nothing(project, endpoint):
    survive(project, endpoint, kills=5, outside=False)


def test_kills_change_nothing_for_an_outside_agent(project, endpoint):
    survive(project, endpoint, kills=3, outside=True)
