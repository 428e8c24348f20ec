"""Scripts that measure the package. Run each from the root of a clone, as `python -m benchmarks.NAME`."""
