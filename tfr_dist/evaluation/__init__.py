"""Judging labels: plain functions of arrays, with no store and no cluster."""
