"""What a recogniser hears, and how far that is from the text."""
