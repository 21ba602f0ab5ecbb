"""This package turns the bytes of a file into a `Table` of cells, or into `Labelled` series.

`delimited` (CSV) and `workbook` pass their rows to `grid`, which finds the header and the body.
`columnar` reads Parquet, and `series_files` reads whole series.
"""
