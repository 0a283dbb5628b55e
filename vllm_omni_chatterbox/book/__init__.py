"""Long recordings: from a book or a subtitle file, through the takes on disk, to a finished file."""
