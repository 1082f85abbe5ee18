"""Compiled loops. Importing numba takes a while, so these modules are imported inside the functions that use them."""
