"""A spool's open extent is bounded, since its table is built in memory."""

import numpy as np
import pytest

from arrayfeed.samples import spool
from arrayfeed.schema import TEXT


@pytest.mark.parametrize("texts", [[""] * 125, ["語" * 334]], ids=["empty", "wide"])
def test_any_text_fills_an_extent(tmp_path, monkeypatch, texts):
    monkeypatch.setattr(spool, "_MAX_BYTES", 1000)
    with spool.spooling(str(tmp_path), {0: TEXT}) as spools:
        spools[0].append(np.array(texts, object))
        assert spools[0].is_full
