"""These are the built-in proposer's moves on a table, by concept."""

from evogrove.engine.forest.proposer import formulas, learners
from evogrove.engine.forest.proposer.ideas import Move

# Untried moves are made in this order, so that a strong model comes in the first seconds. Formulas
# lead where they are cheap, so that what they can explain is not credited to a learner.
MOVES: dict[str, Move] = {
    "formula/terms": formulas.terms,
    "formula/composite": formulas.composites,
    "ensemble/mean": learners.ensemble,
    "ensemble/weights": learners.ensemble_weights,
    "rule/smooth": learners.smooth_rules,
    "rule/boosted": learners.boosted_rules,
    "learned/network": learners.network,
    "rule/multiplicative": learners.multiplied_rules,
    "kernel/process": learners.process,
    "formula/additive": learners.additive_model,
    "rule/oblique": learners.oblique_rules,
    "formula/simplification": formulas.simplification,
    "group/curve": formulas.group_curves,
    "formula/difference": formulas.differences,
    "formula/spline": formulas.splines,
    "kernel/local": learners.local_kernel,
    "group/cross": formulas.crossed,
    "rule/threshold": formulas.thresholds,
    "learned/projection": learners.projection,
    "formula/surface": formulas.surfaces,
    "rule/random": learners.random_rules,
    "group/mean": formulas.group_means,
}
