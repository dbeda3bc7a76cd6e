import pytest

from arrayfeed.sources import base, streams


@pytest.fixture
def tiny_slabs(monkeypatch):
    """Make a few hundred bytes count as too large for memory."""
    monkeypatch.setattr(base, "SLAB_BYTES", 64)
    monkeypatch.setattr(streams, "_SPILL_BYTES", 64)
