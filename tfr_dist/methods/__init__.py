"""The methods: each is frozen settings that can plan a fit, and learn."""
