"""Nodes, reports and errors."""
