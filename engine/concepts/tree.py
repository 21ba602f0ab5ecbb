"""Holds the growing tree of concepts (CCTS section 4.1), with name matching, merging and moving."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from rapidfuzz import fuzz, process

from evogrove.engine.concepts import names
from evogrove.engine.concepts.growing_array import GrowingArray
from evogrove.engine.concepts.values import Resolution
from evogrove.engine.errors import UserError

ROOT = 0


class GrowingTree:
    """Concepts are numbered nodes beneath an unnamed root. A node keeps its number when it moves.

    A merged node stays in the arrays, out of the tree, and stands for the node that it joined.
    """

    def __init__(self) -> None:
        self.paths = [""]
        self.moves = 0
        self._names = [""]
        self._parents = GrowingArray(np.intp)
        self._parents.append(ROOT)
        # A node's lineage runs from the root down to it, and is empty for a merged node.
        self.lineages: list[tuple[int, ...]] = [(ROOT,)]
        # Each node links to its present and former children, by the keys of their names.
        self._links: list[dict[str, int]] = [{}]
        self._merged: dict[int, int] = {}
        self._by_path: dict[str, int] = {}
        self._by_key: defaultdict[str, list[int]] = defaultdict(list)

    def __len__(self) -> int:
        return len(self.paths) - 1 - len(self._merged)

    def __contains__(self, path: str) -> bool:
        return path in self._by_path

    @property
    def size(self) -> int:
        """Return the length of an array that is indexed by node."""
        return len(self.paths)

    @property
    def parents(self) -> np.ndarray:
        return self._parents.values

    def live(self) -> np.ndarray:
        """Return a mask of the nodes that are concepts, so neither the root nor merged."""
        mask = np.ones(self.size, bool)
        mask[[ROOT, *self._merged]] = False
        return mask

    def leaves(self) -> np.ndarray:
        mask = self.live()
        mask[self.parents[mask]] = False
        return np.flatnonzero(mask)

    def current(self, node: int) -> int:
        """Return the node that stands for this one after any merges."""
        while node in self._merged:
            node = self._merged[node]
        return node

    def closure(self, nodes: Iterable[int]) -> list[int]:
        """Return the nodes with all their ancestors (CCTS Eq. 12), sorted, so the root is first."""
        if self._merged:
            nodes = map(self.current, nodes)
        return sorted({ROOT}.union(*[self.lineages[node] for node in nodes]))

    def most_specific(self, nodes: Iterable[int]) -> tuple[str, ...]:
        """Return the paths of the nodes that are no ancestor of another, in the order given."""
        distinct = dict.fromkeys(map(self.current, nodes))
        above = {ancestor for node in distinct for ancestor in self.lineages[node][:-1]}
        return tuple(self.paths[node] for node in distinct if node not in above)

    def find(self, path: str) -> int | None:
        """Return the node that has this name, or had it before a move, or else None."""
        if (known := self._by_path.get(path)) is not None:
            return known
        node, rest = self._descend(names.split(path))
        return None if rest else node

    def add(self, path: str) -> int:
        """Return the node with this name, creating it and its ancestors if need be."""
        if (known := self._by_path.get(path)) is not None:
            return known
        return self._grow(*self._descend(names.split(path)))

    def resolve(self, given: Sequence[str]) -> Resolution:
        """Match names against the tree, which is left as it is."""
        if len(given) > names.MAX_CONCEPTS:
            raise UserError(
                f"{len(given)} concepts were given; the limit is {names.MAX_CONCEPTS}. "
                "Name the main ideas only: a concept's ancestors count without being named."
            )
        paths, matched = [], {}
        fresh: dict[tuple[str, str], str] = {}
        for name in given:
            segments = names.checked(name)
            node, rest = self._match(segments)
            path = self.paths[node]
            for segment in rest:
                path = fresh.setdefault((path, names.key(segment)), _join(path, segment))
            names.check_path(path)
            paths.append(path)
            if path != "/".join(segments):
                matched[name] = path
        return Resolution(paths=tuple(dict.fromkeys(paths)), matched=matched)

    def check_move(self, source: str, destination: str) -> int:
        """Return the node that `move` would move, or raise the UserError that it would."""
        return self._plan_move(source, destination)[0]

    def move(self, source: str, destination: str) -> None:
        """Move a concept with its subtree, merging it into the destination if that exists."""
        node, anchor, rest = self._plan_move(source, destination)
        if rest:
            self._attach(node, self._grow(anchor, rest[:-1]), rest[-1])
        else:
            self._merge(node, anchor)
        self._by_path.clear()
        for descendant in self._subtree(ROOT):
            self._place(descendant)
        self.moves += 1

    def _child(self, node: int, segment: str) -> int | None:
        child = self._links[node].get(names.key(segment))
        return None if child is None else self.current(child)

    def _children(self, node: int) -> list[int]:
        linked = dict.fromkeys(self._links[node].values())
        return [c for c in linked if c not in self._merged and self.parents[c] == node]

    def _subtree(self, node: int) -> Iterator[int]:
        """Yield the descendants, each after its parent."""
        for child in self._children(node):
            yield child
            yield from self._subtree(child)

    def _descend(self, segments: Sequence[str], node: int = ROOT) -> tuple[int, Sequence[str]]:
        """Return the last node that the path reaches, and the segments that are left."""
        for depth, segment in enumerate(segments):
            if (child := self._child(node, segment)) is None:
                return node, segments[depth:]
            node = child
        return node, ()

    def _match(self, segments: Sequence[str]) -> tuple[int, Sequence[str]]:
        """Descend as `_descend` does, but forgive typing errors, word order and missing levels."""
        node, rest = self._descend(segments)
        while rest and (child := self._similar_child(node, rest[0])) is not None:
            node, rest = self._descend(rest[1:], child)
        if rest and (shortened := self._shortened(node, rest)) is not None:
            return shortened, ()
        return node, rest

    def _similar_child(self, node: int, segment: str) -> int | None:
        children = {child: self._names[child] for child in self._links[node].values()}
        near = process.extract(
            segment.replace("-", " "),
            children,
            scorer=fuzz.token_sort_ratio,
            processor=lambda name: name.replace("-", " "),
        )
        return next((self.current(c) for name, _, c in near if names.alike(segment, name)), None)

    def _shortened(self, node: int, rest: Sequence[str]) -> int | None:
        """Return the descendant whose path is `rest` with more levels, if there is just one."""
        keys = [names.key(segment) for segment in rest]
        found = set()
        for candidate in self._by_key.get(keys[-1], ()):
            lineage = self.lineages[self.current(candidate)]
            if node in lineage[:-1]:
                between = (names.key(self._names[n]) for n in lineage[lineage.index(node) + 1 : -1])
                if all(key in between for key in keys[:-1]):
                    found.add(lineage[-1])
        return found.pop() if len(found) == 1 else None

    def _grow(self, node: int, segments: Sequence[str]) -> int:
        for segment in segments:
            parent, node = node, self.size
            self.paths.append("")
            self._names.append("")
            self._parents.append(parent)
            self.lineages.append(())
            self._links.append({})
            self._attach(node, parent, segment)
            self._place(node)
        return node

    def _attach(self, node: int, parent: int, name: str) -> None:
        key = names.key(name)
        self.parents[node] = parent
        self._names[node] = name
        self._links[parent][key] = node
        self._by_key[key].append(node)

    def _place(self, node: int) -> None:
        parent = self.parents[node]
        self.paths[node] = _join(self.paths[parent], self._names[node])
        self.lineages[node] = (*self.lineages[parent], node)
        self._by_path[self.paths[node]] = node

    def _merge(self, node: int, target: int) -> None:
        children = self._children(node)
        self._merged[node] = target
        self.lineages[node] = ()
        for child in children:
            twin = self._child(target, self._names[child])
            if twin in self._children(target):
                self._merge(child, twin)
            else:
                self._attach(child, target, self._names[child])
        self._links[target] = self._links[node] | self._links[target]

    def _plan_move(self, source: str, destination: str) -> tuple[int, int, Sequence[str]]:
        """Return the node to move, the node the destination reaches, and the segments past it."""
        node, unknown = self._descend(names.checked(source))
        if unknown:
            near = [path for path, _, _ in process.extract(source, list(self._by_path), limit=3)]
            advice = f"The closest are {', '.join(near)}." if near else "The tree is empty."
            raise UserError(f"There is no concept {source!r} to move. {advice}")
        segments = names.checked(destination)
        anchor, rest = self._descend(segments)
        if anchor == node and not rest:
            # The destination is a former name or another spelling, so this is a renaming.
            anchor, rest = self._descend(segments[:-1])[0], segments[-1:]
        old = self.paths[node]
        new = _join(self.paths[anchor], "/".join(rest)) if rest else self.paths[anchor]
        if new == old:
            raise UserError(f"The concept {old!r} is already there. Give another destination.")
        if node in self.lineages[anchor]:
            raise UserError(
                f"The concept {old!r} cannot move beneath itself, to {new!r}. "
                "Give a destination outside it."
            )
        for member in (node, *self._subtree(node)):
            names.check_path(new + self.paths[member][len(old) :])
        return node, anchor, rest


def _join(path: str, name: str) -> str:
    return f"{path}/{name}" if path else name
