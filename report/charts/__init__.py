"""This package builds the report's charts as plotly.js figures.

`figures` has the building blocks and the charts of every run, and `programs` those of a program
run. `graph`, `model` and `islands` show a forest run.
"""
