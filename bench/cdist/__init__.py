"""Benchmarks of cdist and cdist_backward."""
