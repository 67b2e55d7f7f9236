"""Helpers for the tests, the molecule scenarios and the benchmarks."""
