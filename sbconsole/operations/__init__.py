"""The work itself: watching, peeking, transferring, auditing and failing over."""
