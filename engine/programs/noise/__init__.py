"""Tells a program's real gains from luck.

`detection` learns what a score depends on, `estimates` weighs noisy scores, `racing` decides which
to take next, and `final_test` measures the winner afresh. They reach programs only through the
callables that they are given, so a simulation runs the same code as a server.
"""
