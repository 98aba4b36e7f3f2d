"""The state folder: the journal and the history of readings, in SQLite."""
