"""The method as published."""
