"""Puts prompts to a model and caches its scores. Audits and benchmarks share this package."""
