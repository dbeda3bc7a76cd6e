import ast
import base64
import io
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from arrayfeed.stats.previews import Bars, Lines, Picture, Text, preview
from arrayfeed.stats.report import wording
from arrayfeed.stats.report.snippet import loading_code
from tests.stats.browser import CHROMIUM, chromium
from tests.stats.conversions import convert, random_splits, text

MARKUP = "<img src=x onerror=alert(1)>\"'&amp;{{7*7}}"


def varied():
    """Every kind of drawing, and markup wherever a name can stand."""
    rng, count = np.random.default_rng(0), 60
    labels = text([MARKUP, "a\x1b\u202e\udcff" + "long" * 30])[np.arange(count) % 2]
    raw = {
        MARKUP: np.zeros(count),
        "label": labels,
        "channel": rng.normal(size=(count, 16, 8)) + 1j,
        "photo": rng.integers(0, 256, (count, 20, 30, 3), np.uint8),
        "signal": 1e9 + rng.normal(size=(count, 5000)),
        "holes": np.full((count, 6, 6), np.nan),
        "events": [rng.normal(size=n) for n in range(count)],
    }
    return convert(
        raw,
        {"label": np.eye(8)[np.arange(count) % 2], "channel": raw["channel"].real},
        splits=random_splits(count) | {"spare": []},
        fitted={"label": [{"step": "vocabulary", "values": list(labels[:2])}]},
        config={
            "input": [MARKUP],
            "features": {"label": {"path": MARKUP, "steps": ["vocabulary"]}},
        },
        sample=0.01,
    )


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")
def test_the_page_opens_offline_and_fits_a_phone(tmp_path):
    page = tmp_path / "report.html"
    page.write_bytes(varied().report())
    with chromium(tmp_path / "profile") as tab:
        for width in (1200, 360):
            tab.open(page, width)
            assert tab.evaluate("document.documentElement.scrollWidth") <= width
            assert tab.evaluate("[...document.images].filter(i => i.naturalWidth).length") == 15
            assert tab.evaluate("document.images.length") == 15
            shown = tab.evaluate("document.body.innerText")
            requests = [
                event["request"]["url"] for event in tab.events("Network.requestWillBeSent")
            ]
            assert [url for url in requests if not url.startswith("data:")] == [page.as_uri()]
            assert not tab.events("Log.entryAdded", "Runtime.exceptionThrown")
    for expected in (f"path: {MARKUP}", f"0 ({MARKUP})", r"a\x1b\u202e\udcfflong", "trial on 1%"):
        assert expected in shown


def test_the_page_has_its_parts_in_order():
    page = varied().report("set").decode()
    parts = [
        "<h1>set",
        "Splits",
        "Warnings",
        "are constant",
        "<h2>label",
        "phase",
        "arrayfeed.open",
    ]
    places = [page.index(part) for part in parts]
    assert places == sorted(places)
    assert "<img src=x" not in page


def test_the_source_shows_the_sample_axis_that_a_feature_inherits():
    config = {"sample_axis": -1, "features": {"x": {"input": ["a.npy"], "take": [], "shape": []}}}
    page = convert({"x": np.arange(3.0)}, config=config).report().decode()
    assert re.findall('"chip">(.*?)<', page) == ["input: a.npy", "sample_axis: -1", "shape: []"]


def test_an_image_is_drawn_as_it_is_oriented():
    image = np.zeros((1, 6, 9), np.uint8)
    image[0, 1, 7] = 200
    (png,) = re.findall(r"base64,([^\"]+)", convert({"x": image}).report().decode())
    drawn = np.array(Image.open(io.BytesIO(base64.b64decode(png))).convert("L"))
    np.testing.assert_array_equal(drawn, np.where(image[0], 255, 0))


@pytest.mark.parametrize(
    ("shape", "dtype", "panels"),
    [
        ((), float, [Text]),
        ((0, 3), float, [Text]),
        ((10,), float, [(Bars, "", (10,))]),
        ((1, 9000), float, [(Lines, "", (1, 240, 2))]),
        ((100, 2), float, [(Lines, "", (2, 100, 2))]),
        ((100,), complex, [(Lines, "magnitude", (1, 100, 2)), (Lines, "phase", (1, 100, 2))]),
        ((512, 256, 1), float, [(Picture, "", (128, 64))]),
        ((22, 1280), float, [(Picture, "", (22, 128))]),
        ((3, 40, 50), float, [(Picture, "RGB", (40, 50, 3))]),
        ((9, 8, 2), float, [(Picture, "[:, :, 0]", (9, 8)), (Picture, "[:, :, 1]", (9, 8))]),
        ((10, 40, 50), float, [(Picture, "[5, :, :]", (40, 50))]),
    ],
)
def test_samples_are_drawn_as_suits_them(shape, dtype, panels):
    found = preview(np.ones(shape, dtype)).panels
    assert [
        Text if type(p) is Text else (type(p), p.title, p.levels.shape) for p in found
    ] == panels


def test_a_long_line_keeps_its_spikes():
    signal = np.zeros(100_000)
    signal[[12_345, 70_001]] = -3, 5
    (line,) = preview(signal).panels
    assert (line.low, line.high) == (-3, 5)


@pytest.mark.parametrize(
    ("value", "spread", "written"),
    [
        (1234567, 0, "1,234,567"),
        (1.23456e-25, 0, "1.235e-25"),
        (1e9 + 0.25, 1, "1,000,000,000.250"),
    ],
)
def test_numbers_keep_the_digits_that_matter(value, spread, written):
    assert wording.number(value, spread) == written


ARRAY, SCALAR = np.zeros((2, 4)), np.zeros(2)


@pytest.mark.parametrize(
    ("raw", "roles"),
    [
        ({"scan": ARRAY}, {"x": "scan"}),
        ({"snr": SCALAR, "channel": ARRAY}, {"x": "channel", "y": "snr"}),
        ({"a": ARRAY, "b": ARRAY}, {"x": "a", "y": "b"}),
        ({"id": SCALAR, "label": SCALAR, "eeg": ARRAY}, {"x": "eeg", "y": "label"}),
        ({'a"\\\x1b': ARRAY, "name": text(["p", "q"])}, {"x": 'a"\\\x1b'}),
        ({"a": ARRAY, "b": ARRAY, "c": ARRAY}, {}),
    ],
)
def test_the_loading_code_guesses_inputs_and_target(raw, roles):
    code = loading_code(convert(raw).manifest, "it's/here")
    _, opening, loading = ast.parse(code).body
    arguments = {word.arg: word.value.value for word in loading.value.keywords}
    assert {role: arguments[role] for role in "xy" if role in arguments} == roles
    assert opening.value.args[0].value == "it's/here"
    assert code.replace("\n", "").isprintable()


def test_the_loading_code_and_class_weights_import_nothing_heavy():
    modules = "arrayfeed.stats.report.snippet, arrayfeed.dataset.read.weights"
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert {"numpy", "jinja2", "PIL"}.isdisjoint(loaded.stdout.split())
