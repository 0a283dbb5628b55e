"""What the talker and code2wav do, whichever engine runs them."""
