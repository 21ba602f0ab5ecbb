"""This module arranges the concept tree for display."""

from dataclasses import dataclass, field

from evogrove.engine.concepts import ConceptRow, Guide


@dataclass(frozen=True)
class Branch:
    row: ConceptRow
    name: str
    strength: float  # the colour's intensity: |utility| as a share of the largest
    children: list["Branch"] = field(default_factory=list)


@dataclass(frozen=True)
class Outline:
    roots: list[Branch]
    shown: int
    reach: float  # no utility, with its uncertainty, lies further from 0


def outline(guide: Guide, limit: int) -> Outline:
    """Return the `limit` most informative concepts as a tree, with siblings sorted by utility."""
    rows = guide.table(limit) if len(guide.tree) else []
    largest = max((abs(row.utility) for row in rows), default=0) or 1
    branches = {
        row.path: Branch(row, row.path.rpartition("/")[2], abs(row.utility) / largest)
        for row in sorted(rows, key=lambda row: -row.utility)
    }
    roots: list[Branch] = []
    for path, branch in branches.items():
        parent = branches.get(path.rpartition("/")[0])
        (parent.children if parent else roots).append(branch)
    reach = max((abs(row.utility) + row.uncertainty for row in rows), default=0) or 1
    return Outline(roots, len(rows), reach)
