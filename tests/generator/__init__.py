"""Random schemas and concurrent transactions from a seed: python3 -m tests.generator --help."""
