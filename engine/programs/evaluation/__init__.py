"""Holds the parts of one evaluation.

`candidate`, `executable` and `scoring` run in the sandbox. On the server, `verdict` reads their
reply as an `Evaluation`, and `trials` combines instances, repeats and stages.
"""
