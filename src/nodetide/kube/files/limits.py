"""How much is read. Each limit is far above real use, and docs/scheduling.md states it."""

FILE_BYTES = 4 * 2**30
NESTING = 500
ALIAS_BYTES = 128 * 2**20
"""What expanding YAML aliases may add to one file."""

TOO_DEEP = f"nested more than {NESTING} levels deep"
