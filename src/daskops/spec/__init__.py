"""What the user asked for: cluster.yaml, flags and how they combine."""
