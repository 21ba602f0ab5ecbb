"""Runs, rebuilt in memory from the store's log.

`run.Run` is what all kinds of run share, and its `search.Search` is the part that differs. `kinds`
opens a stored run, and `details` has the models of what each kind stores.
"""
