"""Measurements of cvms beside its peers; run `python -m benchmarks --help`."""
