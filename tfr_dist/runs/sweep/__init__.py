"""Grids of trials across workers, and the choice among them."""
