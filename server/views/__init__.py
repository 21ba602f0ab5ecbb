"""The views, which put each kind of run into words. `kinds.view_of` finds a run's `View`."""
