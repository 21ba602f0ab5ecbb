"""This package trains the `fit` helpers, and the scaling and calibration around the readout.

`registry` declares each helper and says how to add one, and `recording` calls its learner. A
learner returns a dict of tensors, which `runtime.fit_apply` applies to other rows.
"""
