"""The docs' Python blocks run, page by page, and their links lead somewhere."""

import re

import pytest

import arrayfeed
from examples import sample_data
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), ROOT / "CHANGELOG.md"]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """What the README leaves a reader with."""
    folder = tmp_path_factory.mktemp("project")
    sample_data.write("w1", folder / "data", 0.005)
    (folder / "config.yaml").write_text(*blocks(PAGES[0], "yaml"))
    arrayfeed.run(folder / "config.yaml", quiet=True)
    return folder


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.stem)
def test_python_blocks_run(project, monkeypatch, page):
    monkeypatch.chdir(project)
    script = project / f"{page.stem}_page.py"  # TensorFlow reads the source of what it traces.
    script.write_text("\n".join(blocks(page, "python")))
    exec(compile(script.read_text(), script, "exec"), {"__name__": "page"})


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
