"""The tables of docs/concepts.md are true."""

import re
from pathlib import Path

import yaml

from evogrove.engine.concepts import SelectionSettings
from evogrove.engine.concepts.tree import GrowingTree

MANUAL = (Path(__file__).parents[3] / "docs" / "concepts.md").read_text(encoding="utf-8")


def rows(heading):
    section = MANUAL.split(f"## {heading}\n")[1].split("\n## ")[0]
    lines = re.findall(r"(?m)^\| (.*) \|$", section)[1:]
    return [[cell.strip("`") for cell in line.split(" | ")] for line in lines]


def test_the_settings_have_their_defaults():
    listed = {key: yaml.safe_load(default) for key, default, _ in rows("Settings")}
    assert listed == SelectionSettings().model_dump()


def test_the_names_are_matched():
    _, given, taken = zip(*rows("Keeping the tree useful"), strict=True)
    tree = GrowingTree()
    for path in taken:
        tree.add(path)
    assert tree.resolve(given).paths == taken
