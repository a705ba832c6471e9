"""Operators, linear solvers, simplex steps and neighbour graphs, on plain arrays."""
