import runpy

import pytest
import torch


@pytest.mark.parametrize("guide", ["pytorch", "jax"])
def test_the_guide_learns_the_force(folder, monkeypatch, guide):
    monkeypatch.chdir(folder / "grip")
    torch.manual_seed(0)
    assert runpy.run_path(f"{guide}_page.py")["error"] < 10
