"""Runs the task folders of the peers, OpenEvolve and ShinkaEvolve, without those packages.

`host` runs a peer's evaluator in the sandbox, and `judging` turns its metrics into a score.
"""
