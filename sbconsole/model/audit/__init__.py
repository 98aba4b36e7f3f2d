"""The dedup audit without its I/O: keys, a compact record of what was seen, and the verdicts."""
