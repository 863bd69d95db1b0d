"""The simulated fleet of `aer demo`. No model is asked."""
