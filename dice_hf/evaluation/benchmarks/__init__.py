"""The benchmarks. Each is the module of its name, and has three members:

- `load(data, options)` returns its items. It runs before any model is loaded, so a bad file fails at once.
- `category(item)` returns what `--categories` matches. It is None if the benchmark has no categories.
- `measure(items, scorer, options)` yields a `Series` for each figure, and any `SampledText` for the report.

A new benchmark is also listed in `evaluation.options`, and its headline figures in `evaluation.verdict`.
"""
