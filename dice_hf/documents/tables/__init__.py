"""Reads users' tables: CSV, TSV, Markdown, XLSX, JSON and Parquet."""
