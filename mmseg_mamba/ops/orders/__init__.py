"""Scan orders: the sequences in which a scan visits the tokens of a map."""
