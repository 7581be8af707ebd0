"""Benchmarks against peers. Run them through analyses/benchmark.py."""
