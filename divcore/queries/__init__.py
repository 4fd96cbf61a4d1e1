"""What can be asked of a fit, written once for every method."""
