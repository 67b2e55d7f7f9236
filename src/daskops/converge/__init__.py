"""Running playbooks through ansible-runner, and reading what they did."""
