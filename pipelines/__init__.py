"""Benchmarks. They belong to the repository, so they may use private parts of tfr_dist."""
