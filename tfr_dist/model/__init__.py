"""A fitted model, apart from the estimator and the method that made it."""
