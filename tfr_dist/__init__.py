"""Transfer Feature Representation by multiple kernel learning."""
