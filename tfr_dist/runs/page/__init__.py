"""`tfr review`: a local page that takes answers one at a time."""
