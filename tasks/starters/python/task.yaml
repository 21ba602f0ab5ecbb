# The agent is told the description and nothing else: give the goal, the interface and the rules.
description: |
  Find a short Golomb ruler with {{ n }} marks.

  Define `solve(n)`, which returns a list of n whole numbers, none negative, whose pairwise
  differences are all distinct. The score is the largest number.
minimise: true
timeout: 10  # seconds for one program
parameters:  # passed to score(), and set for a run with an option such as "n: 12"
  n: {default: 10, min: 2, max: 30}
best_known: 55
# environment: .venv  # a Python of the task's own

# Here the ruler is the result, so score() returns it as `construction`. If your result is a program
# that must work on other inputs, give cases to search on, and 6 or more that only the final test
# sees. Each is passed as score(program, instance), and `evogrove check --test` tries the latter.
# instances: [10, 14, 18]
# test_instances: [9, 11, 12, 13, 15, 16, 17, 19]
# Noise needs no setting. Draw any random inputs from score()'s argument `seed`.
