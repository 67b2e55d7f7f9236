"""A local EC2: moto answers the API, and every instance is a container with systemd."""
