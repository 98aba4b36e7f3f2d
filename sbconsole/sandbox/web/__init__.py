"""The HTTPS side: administration, WebSockets, ARM, metrics and logs."""
