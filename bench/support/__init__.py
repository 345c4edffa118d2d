"""Inputs, peers and meters that the benchmarks share."""
