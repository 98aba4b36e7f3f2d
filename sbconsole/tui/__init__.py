"""The console: a viewer over the command registry, and the only importer of Textual."""
