"""The ways in which a dataset's files are laid out, one module for each."""
