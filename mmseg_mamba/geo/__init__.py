"""Rasters, tiles, areas and vectors, without torch. rasterio and the rest load on first use."""
