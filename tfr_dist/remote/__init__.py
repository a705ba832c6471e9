"""Runs whose driver is on the scheduler's host: submitting, watching and cancelling them."""
