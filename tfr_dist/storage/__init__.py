"""zarr stores: scratch blocks, and the model file."""
