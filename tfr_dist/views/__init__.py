"""Views: the ways in which a row becomes a vector. Each view brings its own kernels."""

from tfr_dist.views.base import View as View
from tfr_dist.views.columns import Category, Number
from tfr_dist.views.embedding import Embedding
from tfr_dist.views.terms import Characters, Words
from tfr_dist.views.terms import TextView as TextView
from tfr_dist.views.vectors import Vectors

__all__ = ["Category", "Characters", "Embedding", "Number", "Vectors", "Words"]
