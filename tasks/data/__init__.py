"""This package reads data files, frames and built-in data into the `Dataset` of a forest run.

Start at `loading`. `formats` turns bytes into cells, and `inference` gives the cells a meaning.
"""
