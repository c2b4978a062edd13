"""The layouts in which labelling tools, public datasets and people keep images and labels."""
