"""This package finds what a run works on: built-in problems, task folders and data files."""
