"""The cluster's servers and services as plain processes, for `make stack`, tests and benchmarks."""
