"""Reading print with PP-OCR. `reader` is the way in."""
