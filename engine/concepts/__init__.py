"""The concept tree, what is learned about it, and the policies that choose what to try next."""

from evogrove.engine.concepts.guide import Guide
from evogrove.engine.concepts.names import MAX_CONCEPTS, MAX_DEPTH
from evogrove.engine.concepts.settings import DEFAULT_POLICY, POLICY_NAMES, SelectionSettings
from evogrove.engine.concepts.values import ConceptPair, ConceptRow, Resolution, Selection
from evogrove.engine.directive import Directive

__all__ = [
    "DEFAULT_POLICY",
    "MAX_CONCEPTS",
    "MAX_DEPTH",
    "POLICY_NAMES",
    "ConceptPair",
    "ConceptRow",
    "Directive",
    "Guide",
    "Resolution",
    "Selection",
    "SelectionSettings",
]
