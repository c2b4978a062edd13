Collections:
- Name: HyMambaNet
  Paper:
    Title: "HyMambaNet: Efficient Remote Sensing Water Extraction Method Combining State Space Modeling and Multi-Scale Features"
  README: configs/hymambanet/README.md
- Name: Quick recipes
  README: configs/quick/README.md
Models:
- Name: hymambanet-a0_1xb8-200e_loveda-water-512x512
  In Collection: HyMambaNet
  Config: configs/hymambanet/hymambanet-a0_1xb8-200e_loveda-water-512x512.py
- Name: hymambanet-a1_1xb8-200e_loveda-water-512x512
  In Collection: HyMambaNet
  Config: configs/hymambanet/hymambanet-a1_1xb8-200e_loveda-water-512x512.py
- Name: hymambanet-a2_1xb8-200e_loveda-water-512x512
  In Collection: HyMambaNet
  Config: configs/hymambanet/hymambanet-a2_1xb8-200e_loveda-water-512x512.py
- Name: hymambanet-a3_1xb8-200e_loveda-water-512x512
  In Collection: HyMambaNet
  Config: configs/hymambanet/hymambanet-a3_1xb8-200e_loveda-water-512x512.py
- Name: hymambanet-a4_1xb8-200e_loveda-water-512x512
  In Collection: HyMambaNet
  Config: configs/hymambanet/hymambanet-a4_1xb8-200e_loveda-water-512x512.py
- Name: hymambanet-a5_1xb8-200e_loveda-water-512x512
  In Collection: HyMambaNet
  Config: configs/hymambanet/hymambanet-a5_1xb8-200e_loveda-water-512x512.py
- Name: hymambanet-t_1xb8-200e_loveda-water-512x512
  In Collection: HyMambaNet
  Config: configs/hymambanet/hymambanet-t_1xb8-200e_loveda-water-512x512.py
- Name: hymambanet_1xb8-200e_loveda-water-512x512
  In Collection: HyMambaNet
  Config: configs/hymambanet/hymambanet_1xb8-200e_loveda-water-512x512.py
- Name: hymambanet_1xb8-200e_loveda-water-official-512x512
  In Collection: HyMambaNet
  Config: configs/hymambanet/hymambanet_1xb8-200e_loveda-water-official-512x512.py
- Name: hymambanet_1xb8-200e_nirrg-512x512
  In Collection: HyMambaNet
  Config: configs/hymambanet/hymambanet_1xb8-200e_nirrg-512x512.py
- Name: quick-hymambanet
  In Collection: Quick recipes
  Config: configs/quick/hymambanet.py
