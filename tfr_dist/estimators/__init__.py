"""The faces for Python: scikit-learn estimators over the methods, and the review of a fitted one."""
