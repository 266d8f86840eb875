"""Benchmarks. None imports another."""
