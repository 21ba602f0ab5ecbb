description: |
  Make a function faster while it stays right: for each point in three dimensions, count the points
  that it dominates.

  Define `count_dominated(points)`. `points` is a numpy array of int64 with shape (k, 3). Return k
  whole numbers. Entry i is the number of other rows j with `points[j] <= points[i]` in all three
  coordinates. Equal rows dominate each other.

  - It is first called on small inputs, k = 0 and k = 1 among them, which are not timed.
  - It is then timed on 5 inputs of {{ n }} rows. Each is new, and has negative values, values up
    to 2**62 in size, ties and repeated rows. One wrong count makes the program invalid.
  - The score is the median time of those calls in milliseconds, on the scorer's clock. Times vary
    from one evaluation to the next, so a small difference means little.
  - The time limit is {{ timeout }} s for all calls together.
minimise: true
timeout: 30
test_instances: [101, 102, 103, 104, 105, 106, 107, 108, 109, 110, 111, 112]
parameters:
  n: {default: 3000, min: 100, max: 20000}
