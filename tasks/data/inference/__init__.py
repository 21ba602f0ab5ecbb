"""This package decides what the cells of a `Table` mean, and builds the `Dataset`.

`columns` infers the kind of a column, `dates` recognises dates, and `target` reads the target.
`tables`, `series` and `long_tables` assemble the data set for each layout.
"""
