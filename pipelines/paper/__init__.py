"""The experiments of the TFR paper."""
