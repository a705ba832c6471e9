"""After a fit: the user's answers, what they teach, and what they show of the labels."""
