"""The registry of commands, their declarations in `catalog/`, and their handlers."""
