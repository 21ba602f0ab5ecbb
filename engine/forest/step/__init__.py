"""This package takes one step of the search, from a mutation to a verdict.

Start at `stepper`. `candidate_graph` applies the mutation, `refinement` trains its globals,
`acceptance` and `screening` decide what to keep, and `diagnostics` describes the result.
"""
