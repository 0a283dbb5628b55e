"""Reference clips, what the models make of them, and where they are kept."""
