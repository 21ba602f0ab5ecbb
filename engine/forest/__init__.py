"""This package searches for graphs of features that predict a target (EvoForest section 3).

`service` takes the steps, in a sandboxed worker (`workers`) or in this process (`in_process`).
"""
