"""Tables from files or from memory, their labels, and their rows in the store."""
