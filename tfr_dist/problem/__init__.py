"""What a fit is given, and all that is settled before it learns."""
