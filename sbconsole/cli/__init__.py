"""Arguments in; tables, JSON and exit codes out."""
