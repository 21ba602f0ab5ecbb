"""The built-in proposer writes mutations with no LLM, and `seeds` writes the first graph.

`loop` drives it, and `choice` picks one of the moves in `tables`, `series` or `segments`.
"""
