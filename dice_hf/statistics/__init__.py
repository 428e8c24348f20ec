"""Estimates with intervals, for benchmarks and audits."""
