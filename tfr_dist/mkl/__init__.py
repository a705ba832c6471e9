"""Lp-norm multiple kernel SVMs."""
