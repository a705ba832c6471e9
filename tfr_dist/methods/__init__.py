"""What every method shares, and TFR, PaperTFR and the multiple kernel SVMs.

Nothing is imported here, so that a worker which only predicts need not load scikit-learn.
"""
