"""Azure Monitor: the metrics and logs that the sandbox keeps about itself."""
