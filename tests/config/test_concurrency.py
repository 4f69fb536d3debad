"""A set `max_concurrent` decides alone, so it must be told from the default wherever a config is saved."""

import pytest

from vftui.config.evals.saved import load_saved
from vftui.config.reading.load import SavedRun, load_config, to_table, to_toml

TABLE = {"model": "openai/m", "taskset": {"id": "arithmetic"}}


def resumed(path, config, flags):
    stored = [SavedRun(to_table(config), to_table(config, changed_only=True))]
    return load_saved(path, flags, stored)[0].config


@pytest.mark.parametrize("keys", [{}, {"max_concurrent": 128}, {"max_concurrent": 3}])
def test_a_saved_config_sets_it_only_if_the_user_did(tmp_path, keys):
    config, path = load_config(None, TABLE | keys), tmp_path / "config.toml"
    path.write_text(to_toml(config))
    for again in (load_config(path), resumed(path, config, {})):
        assert (again.sets_concurrency, again.max_concurrent) == (bool(keys), config.max_concurrent)
    assert resumed(path, config, {"max_concurrent": 128}).sets_concurrency


@pytest.mark.parametrize(("written", "is_set"), [(128, False), (8, True)], ids=["as saved", "edited"])
def test_the_default_that_the_first_release_wrote_is_not_the_users(tmp_path, written, is_set):
    config, path = load_config(None, TABLE), tmp_path / "config.toml"
    path.write_text(f"max_concurrent = {written}\n{to_toml(config)}")
    assert resumed(path, config, {}).sets_concurrency == is_set
