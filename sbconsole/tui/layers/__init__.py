"""What takes the keyboard for a while: the bar, the search and the dialogs."""
