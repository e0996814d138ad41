"""Benchmarks of the elementwise operators, cross, the reductions and a fused expression."""
