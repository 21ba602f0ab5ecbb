"""Learns which concepts raise the score, and chooses what to try next. `Guide` is the entry.

The equations of the CCTS paper (contrastive concept-tree search) are here:

    Eq. 5, parent selection                  policies.interface.Policy
    Eq. 6, good and bad programs             models.contrastive.good
    Eq. 9, a parent by likelihood ratio      policies.baselines.Contrastive
    Eq. 12, a concept implies its parent     tree.GrowingTree.closure
    Eq. 16 and 17, the log ratio of Eq. 9    models.contrastive.log_weight_terms
    Eq. 18, the counts                       history.History.counts
    Eq. 21 to 23 and 36, directives          models.contrastive
"""

from evogrove.engine.concepts.guide import Guide
from evogrove.engine.concepts.settings import POLICY_NAMES, SelectionSettings
from evogrove.engine.concepts.values import ConceptRow
from evogrove.engine.directive import Directive

__all__ = ["POLICY_NAMES", "ConceptRow", "Directive", "Guide", "SelectionSettings"]
