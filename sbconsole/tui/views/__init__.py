"""What fills the screen: each view is a command line and its result."""
