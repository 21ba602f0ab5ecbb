"""This package runs a search with nobody watching, for `evogrove run` and `resume`.

Start at `supervisor.search`. It runs the language models (`loop`) or the built-in proposer
(`autopilot`) until `progress` reaches a limit that the `plan` sets.
"""
