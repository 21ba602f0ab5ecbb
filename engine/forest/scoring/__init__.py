"""This package scores configurations by cross-validated ridge (EvoForest section 3, phase 2).

Start at `validation`. It standardises outputs with `columns`, fits them with `readout`, and scores
them with `metrics`. The leave-one-out ridge formulas are in `ridge`.
"""
