"""Chooses parents (CCTS Eq. 5) and directives, behind `interface.Policy`.

`baselines` holds the paper's policies, with Eq. 9 in `Contrastive`. `thompson` is the default.
"""
