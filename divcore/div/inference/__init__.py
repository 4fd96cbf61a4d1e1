"""Bootstrap replicates."""
