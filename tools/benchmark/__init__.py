"""The parts of `make bench`; docs/performance.md describes their method."""
