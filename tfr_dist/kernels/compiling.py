"""How inner loops are compiled. Importing numba is slow, so only the multiple kernel SVM does."""

from numba import njit

# Reassociation lets sums use vector instructions. Infinities and NaN keep their meaning.
compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})
