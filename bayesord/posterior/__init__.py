"""The hierarchical HMM. Only this package imports PyMC."""
