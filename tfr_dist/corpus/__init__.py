"""Reading and writing tables and folders; text to sharded TF-IDF."""
