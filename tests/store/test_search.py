from tests.in_process import matching, run_in_process


async def test_a_word_is_found_inside_text_that_has_no_spaces(tmp_path, endpoint):
    endpoint.script = "ok"
    run = await run_in_process(tmp_path, endpoint, prompts=["東京の問題です", "大阪の天気", "A problem"])
    assert [matching(run.folder, text) for text in ("問題", "の", "prob", "blem")] == [
        {1},
        {1, 2},
        {3},
        set(),
    ]
