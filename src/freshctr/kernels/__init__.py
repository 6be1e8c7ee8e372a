"""What every Numba kernel shares: compilation, vectors and threads."""
