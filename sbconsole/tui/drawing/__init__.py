"""Reports as lines of styled text. Nothing here knows about commands or keys."""
