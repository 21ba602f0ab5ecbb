"""Estimates what each concept is worth.

`contrastive` is the model of CCTS Eq. 6, 16, 17, 21 to 23 and 36. The other modules serve Thompson
sampling: `utility_model` fits a Bayesian `regression` to a `sample` of the history.
"""
