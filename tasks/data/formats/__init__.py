"""This package turns the bytes of a file into a `Table` of cells, or into `Labelled` series.

`suffixes` tells the format and unpacks a compressed file. `delimited` (CSV) and `workbook` pass
their rows to `grid`, which finds the header and the body, and to `margins`, which removes totals.
`columnar` reads Parquet and Feather, `records` JSON Lines and ARFF, and `series_files` series.
"""
