"""What a run says about its result."""
