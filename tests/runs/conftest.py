import numpy as np
import pytest

import arrayfeed
from arrayfeed.inputs import column_info
from arrayfeed.samples import spans
from tests.runs.recipes import write_recipe
from tests.support import everything


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def small_tasks(set_constant):
    """So that small files are shared among tasks, as large ones are."""
    set_constant(spans, "_TASK_BYTES", 9000)
    set_constant(spans, "_FILE_COST", 0)
    set_constant(column_info, "_SMALL_BYTES", 200)


@pytest.fixture
def cook(tmp_path):
    """Runs a recipe of the docs on the files in `tmp_path`."""

    def run(output, **options):
        data = arrayfeed.run(write_recipe(tmp_path, output), quiet=True, **options)
        return data, everything(data)

    return run
