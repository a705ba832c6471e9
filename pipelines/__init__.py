"""Benchmarks on the public interface of tfr_dist. Run one with ``python -m pipelines.NAME``."""
