"""What this machine remembers about its clusters."""
