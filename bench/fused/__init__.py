"""Benchmarks of knn, softmin and pdist."""
