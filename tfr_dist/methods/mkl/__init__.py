"""Multiple kernel SVMs."""
