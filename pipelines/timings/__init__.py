"""Time and peak memory. `__main__` has the table of cases."""
