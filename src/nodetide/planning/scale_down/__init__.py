"""Deciding which nodes go, and why the others stay."""
