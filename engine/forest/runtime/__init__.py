"""This package is all the code that an exported model carries, so it needs only torch and numpy.

`prediction` encodes raw rows, runs the lambdas with the helpers of `fit_apply`, and applies the
readout. The modules are pasted into one file, so their top-level names must all differ.
"""
