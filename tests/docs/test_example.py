import re

import pytest

from examples import experiment
from tests.dataset.datasets import run_python
from tests.docs.pages import blocks
from tests.support import ROOT


@pytest.mark.slow
def test_the_example_predicts_a_new_files_load_in_newtons(tmp_path):
    assert experiment.main(tmp_path) == pytest.approx(experiment.NEW_LOAD, abs=10)


@pytest.mark.slow
def test_tf_transform_alone_trains_and_serves_raw_examples(tmp_path, monkeypatch):
    page, example = ROOT / "docs/guides/tf-transform.md", ROOT / "examples/train_tf_transform.py"
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {})
    code = """
        import runpy, sys
        sys.modules["arrayfeed"] = sys.modules["arrayfeed_transforms"] = None
        runpy.run_path(sys.argv.pop(1), run_name="__main__")
    """
    [line] = blocks(page, "sh")
    printed = run_python(code, example, *line.split()[2:])
    assert float(re.findall(r"accuracy: (\S+)", printed)[-1]) > 0.9
    assert float(printed.split()[-1]) < 1e-6
