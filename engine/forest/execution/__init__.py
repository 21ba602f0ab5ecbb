"""This package evaluates a graph's lambdas on the data.

`terms` turns a configuration into a plan, and `executor` computes and caches the plan's values.
"""
