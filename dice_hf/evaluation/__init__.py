"""Measures DICE and other methods on published benchmarks. `runner.run_benchmarks` is the place to start."""
