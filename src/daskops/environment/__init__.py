"""From what the user wants installed to a lock of exact files."""
