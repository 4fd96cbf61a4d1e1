"""Whether the instrument and the fit can be trusted."""
