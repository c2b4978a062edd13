"""Which mask value means which class, as declared or as the masks imply."""
