description: |
  Pack items into as few bins as possible, online: each item must be placed before the next is
  seen, and is never moved.

  Define `priority(item, bins)`. `item` is a whole size from 1 to 100. `bins` is a numpy array of
  whole numbers: the room left in each open bin that the item fits, oldest first, and last an empty
  bin, with room 100. Return one number for each. The item goes into the bin with the
  highest, or the first of those that tie.

  - An instance has {{ items }} items, whose sizes are drawn from a Weibull distribution with scale
    45 and shape 3, and rounded up.
  - The score is the percentage by which the bins used exceed the lower bound, which is the total
    size over 100, rounded up.
  - The program is started afresh for each instance, and may keep state between its calls.
  - The time limit is {{ timeout }} s for all the calls of an instance.
minimise: true
timeout: 30
instances: [1, 2, 3, 4, 5]
test_instances: [101, 102, 103, 104, 105, 106, 107, 108, 109, 110,
                 111, 112, 113, 114, 115, 116, 117, 118, 119, 120]
parameters:
  items: {default: 2000, min: 10, max: 20000}
