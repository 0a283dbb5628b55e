"""PDF with a text layer: its lines, put in reading order and joined, as the tree that the HTML reader takes."""
