import pytest

import arrayfeed
from tests.docs.recipes import write_recipe
from tests.support import everything


@pytest.fixture
def cook(tmp_path):
    """Runs a recipe of the docs on the files in `tmp_path`."""

    def run(output, **options):
        data = arrayfeed.run(write_recipe(tmp_path, output), quiet=True, **options)
        return data, everything(data)

    return run
