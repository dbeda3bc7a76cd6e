"""The generated pages are complete and current, and the site builds."""

import re

import pytest
from ruamel.yaml import YAML

import arrayfeed
from arrayfeed_transforms.steps import STEPS
from arrayfeed_transforms.steps.registry import parse_step
from manual import reference, site
from manual.reference.python import PUBLIC
from tests.docs.pages import PAGES
from tests.support import ROOT


def test_the_generated_pages_are_current():
    for path, text in reference.pages().items():
        assert (ROOT / path).read_text() == text, "Run scripts/manual.sh"


def test_the_reference_has_every_public_name():
    assert {f"arrayfeed.{name}" for name in arrayfeed.__all__ if name[0] != "_"} <= set(PUBLIC)
    page = (ROOT / "docs/reference/python.md").read_text()
    described = {*re.findall(r"^### (\w+)", page, re.M), *re.findall(r"^\| `(\w+)`", page, re.M)}
    assert {name for name in dir(arrayfeed.Dataset) if name[0] != "_"} <= described


@pytest.mark.parametrize("step", STEPS, ids=lambda step: step.name)
def test_a_steps_examples_are_valid(step):
    assert {type(parse_step(YAML(typ="safe").load(text))) for text in step.examples} == {step}


def test_the_site_builds_with_every_page_in_its_menu(tmp_path):
    settings = site.gather(tmp_path / "manual")
    assert site.build(settings) == 0
    listed = re.findall(r'"(\S+\.md)"', settings.read_text())
    assert sorted(ROOT / path for path in listed) == sorted(PAGES)
    assert "stratify_by" in (settings.parent / "site/search.json").read_text()


@pytest.mark.parametrize("link", ["docs/gone.md", "docs/tutorial.md#gone"])
def test_a_broken_link_fails_the_build(tmp_path, capfd, link):
    settings = site.gather(tmp_path / "manual")
    with (settings.parent / "pages/README.md").open("a") as page:
        page.write(f"\n[A link]({link})\n")
    assert site.build(settings) != 0
    assert "does not exist" in "".join(capfd.readouterr())
