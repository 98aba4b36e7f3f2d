"""The console: a viewer over the command registry, and the only importer of Textual."""

import os

# Textual paints on a timer, which it reads once, on import. At its usual 60 a second, the wait
# for the next tick is a third of the time that a key may take. An idle screen is not painted.
os.environ.setdefault("TEXTUAL_FPS", "1000")
