"""What the console knows and decides, as plain values and functions. No I/O."""
