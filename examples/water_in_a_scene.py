"""From a satellite scene to hectares of water and a picture, with no model and no labels.

python water_in_a_scene.py SCENE [OUT]

SCENE is a raster with named bands, or the folder of a Sentinel-2, Landsat or HLS product.
"""

import sys

import mmseg_mamba

if not 2 <= len(sys.argv) <= 3:
    sys.exit(__doc__)
scene, out = [*sys.argv[1:], "water"][:2]

done = mmseg_mamba.predict("water-index", scene, out=out, overlay=True, polygons=True, min_size=5)
for result in done.results:
    grid, hectares = result.grid, result.hectares
    print(f"{result.source}: {grid.width}x{grid.height} pixels in {grid.crs}, by {result.method}")
    print(f"Water: {hectares['water']:.1f} ha. Cloud or no data: {hectares['nodata']:.1f} ha.")
    print(f"Picture: {result.files['overlay']}")
