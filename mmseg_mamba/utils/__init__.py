"""Small helpers that every layer uses: errors, the console, atomic writes and tiles."""
