"""From users' columns and files to a checked sample."""
