import pytest

from examples import experiment


@pytest.mark.slow
def test_the_example_predicts_a_new_files_load_in_newtons(tmp_path):
    assert experiment.main(tmp_path) == pytest.approx(experiment.NEW_LOAD, abs=10)
