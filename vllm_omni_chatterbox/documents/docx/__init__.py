"""Word's DOCX, rewritten as the tree that the HTML reader takes."""
