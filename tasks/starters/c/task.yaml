# The agent is told the description and nothing else: give the goal, the interface and the rules.
description: |
  Find a short Golomb ruler with {{ n }} marks.

  The program reads n from standard input, and prints n whole numbers, none negative, whose
  pairwise differences are all distinct. The score is the largest number.
minimise: true
build: cc -O2 -o program program.c -lm  # each candidate is saved as program.c
run: ./program
timeout: 10  # seconds for one program, without its build
parameters:  # passed to score(), and set for a run with an option such as "n: 12"
  n: {default: 10, min: 2, max: 30}
best_known: 55

# Here the ruler is the result, so score() returns it as `construction`. If your result is a program
# that must work on other inputs, give cases to search on, and 6 or more that only the final test
# sees. Each is passed as score(program, instance), and `evogrove check --test` tries the latter.
# instances: [10, 14, 18]
# test_instances: [9, 11, 12, 13, 15, 16, 17, 19]
# Noise needs no setting. Draw any random inputs from score()'s argument `seed`.
