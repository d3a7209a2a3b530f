"""Deciding which groups grow, and by how much."""
