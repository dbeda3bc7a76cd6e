"""One word for one thing: the part of that rule which a program can check."""

import ast
from collections import defaultdict

from tests.support import ROOT


def test_no_two_classes_share_a_name():
    places = defaultdict(list)
    for path in (path for top in ("pipeline", "transforms") for path in (ROOT / top).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ClassDef):
                places[node.name.lstrip("_")].append(path.name)
    assert "ReadArrays" in places
    assert {name: paths for name, paths in places.items() if paths[1:]} == {}
