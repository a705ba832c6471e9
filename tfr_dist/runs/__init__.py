"""One run from files to files."""
