"""Reads users' tables. `reading` has the entry points, and every table comes back as a list of `rows.Row`.

CSV, TSV and Markdown (`grids`) and XLSX (`sheets`) are first read as a grid of strings, in which `headers`
finds the header. JSON and Parquet (`records`) name their fields themselves.
"""
