# A5: A4 with MambaFusion, which is the whole network.
_base_ = "hymambanet_1xb8-200e_loveda-water-512x512.py"
