"""Benchmarks beside their peers, and the demo."""
