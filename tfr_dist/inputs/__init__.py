"""From whatever the user passes to feature matrices in the store."""
