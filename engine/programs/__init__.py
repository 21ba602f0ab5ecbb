"""Defines and scores the tasks of a program search.

`task` reads a task's folder, `source` edits programs, and `evaluator` scores them with the parts in
`evaluation` and `compat`. A task's scorer may import `checks` and `proxy`.
"""
