"""Throwaway servers and Strait instances, for the tests, the demo and the benchmarks."""
