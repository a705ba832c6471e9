"""Files, folders and globs: read as a stream of batches (`open`), and written as tables (`write`)."""

# Here, so that the command line can offer them without waiting for Arrow.
QUOTINGS = ("double", "single", "backslash", "none")
