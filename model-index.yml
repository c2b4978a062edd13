Collections:
- Name: HyMambaNet
  Paper:
    Title: "HyMambaNet: Efficient Remote Sensing Water Extraction Method Combining State Space Modeling and Multi-Scale Features"
  README: configs/hymambanet/README.md
- Name: LDMNet
  Paper:
    Title: "LDMNet: Enhancing the Segmentation Capabilities of Unmanned Surface Vehicles in Complex Waterway Scenarios"
  README: configs/ldmnet/README.md
- Name: HybridSeg
  Paper:
    Title: "HybridSeg: An Efficient Multi-Scale Mamba Architecture for Real-Time Semantic Segmentation in Railway Safety Monitoring Systems"
  README: configs/hybridseg/README.md
- Name: MobileNetV2 water
  Paper:
    Title: "Lightweight Deep Neural Network Method for Water Body Extraction from High-Resolution Remote Sensing Images with Multisensors"
  README: configs/mobilenetv2/README.md
- Name: Baselines
  README: configs/baselines/README.md
- Name: Quick recipes
  README: configs/quick/README.md
- Name: Auto
  README: configs/auto/README.md
- Name: VMamba
  README: configs/vmamba/README.md
Models:
- Name: auto-large
  In Collection: Auto
  Config: configs/auto/large.py
- Name: auto-small-attention
  In Collection: Auto
  Config: configs/auto/small-attention.py
- Name: auto-small-no-scan
  In Collection: Auto
  Config: configs/auto/small-no-scan.py
- Name: auto-small
  In Collection: Auto
  Config: configs/auto/small.py
- Name: auto-vmamba
  In Collection: Auto
  Config: configs/auto/vmamba.py
- Name: bisenetv2_1xb2-300k_usvinland-640x640
  In Collection: Baselines
  Config: configs/baselines/bisenetv2_1xb2-300k_usvinland-640x640.py
- Name: ddrnet-23-slim_1xb2-300k_cityscapes-1024x1024
  In Collection: Baselines
  Config: configs/baselines/ddrnet-23-slim_1xb2-300k_cityscapes-1024x1024.py
- Name: ddrnet-23-slim_1xb2-300k_mastr1325-512x512
  In Collection: Baselines
  Config: configs/baselines/ddrnet-23-slim_1xb2-300k_mastr1325-512x512.py
- Name: ddrnet-23-slim_1xb2-300k_usvinland-640x640
  In Collection: Baselines
  Config: configs/baselines/ddrnet-23-slim_1xb2-300k_usvinland-640x640.py
- Name: deeplabv3plus-r50_1xb16-800e_railsem19-256x256
  In Collection: Baselines
  Config: configs/baselines/deeplabv3plus-r50_1xb16-800e_railsem19-256x256.py
- Name: deeplabv3plus-r50_1xb2-300k_mastr1325-512x512
  In Collection: Baselines
  Config: configs/baselines/deeplabv3plus-r50_1xb2-300k_mastr1325-512x512.py
- Name: deeplabv3plus-r50_1xb8-200e_loveda-water-512x512
  In Collection: Baselines
  Config: configs/baselines/deeplabv3plus-r50_1xb8-200e_loveda-water-512x512.py
- Name: fast-scnn_1xb2-300k_mastr1325-512x512
  In Collection: Baselines
  Config: configs/baselines/fast-scnn_1xb2-300k_mastr1325-512x512.py
- Name: hrnet-w18_1xb8-200e_loveda-water-512x512
  In Collection: Baselines
  Config: configs/baselines/hrnet-w18_1xb8-200e_loveda-water-512x512.py
- Name: icnet-r18_1xb2-300k_lars-1024x1024
  In Collection: Baselines
  Config: configs/baselines/icnet-r18_1xb2-300k_lars-1024x1024.py
- Name: pidnet-s_1xb2-300k_cityscapes-1024x1024
  In Collection: Baselines
  Config: configs/baselines/pidnet-s_1xb2-300k_cityscapes-1024x1024.py
- Name: pidnet-s_1xb2-300k_lars-1024x1024
  In Collection: Baselines
  Config: configs/baselines/pidnet-s_1xb2-300k_lars-1024x1024.py
- Name: pspnet-r50_1xb16-800e_railsem19-256x256
  In Collection: Baselines
  Config: configs/baselines/pspnet-r50_1xb16-800e_railsem19-256x256.py
- Name: pspnet-r50_1xb8-200e_loveda-water-512x512
  In Collection: Baselines
  Config: configs/baselines/pspnet-r50_1xb8-200e_loveda-water-512x512.py
- Name: segformer-b0_1xb8-200e_loveda-water-512x512
  In Collection: Baselines
  Config: configs/baselines/segformer-b0_1xb8-200e_loveda-water-512x512.py
- Name: segformer-b2_1xb16-800e_railsem19-256x256
  In Collection: Baselines
  Config: configs/baselines/segformer-b2_1xb16-800e_railsem19-256x256.py
- Name: segmenter-vit-s_1xb2-300k_lars-1024x1024
  In Collection: Baselines
  Config: configs/baselines/segmenter-vit-s_1xb2-300k_lars-1024x1024.py
- Name: segmenter-vit-s_1xb2-300k_mastr1325-512x512
  In Collection: Baselines
  Config: configs/baselines/segmenter-vit-s_1xb2-300k_mastr1325-512x512.py
- Name: segmenter-vit-s_1xb2-300k_usvinland-640x640
  In Collection: Baselines
  Config: configs/baselines/segmenter-vit-s_1xb2-300k_usvinland-640x640.py
- Name: stdc2_1xb2-300k_cityscapes-1024x1024
  In Collection: Baselines
  Config: configs/baselines/stdc2_1xb2-300k_cityscapes-1024x1024.py
- Name: stdc2_1xb2-300k_lars-1024x1024
  In Collection: Baselines
  Config: configs/baselines/stdc2_1xb2-300k_lars-1024x1024.py
- Name: unet_1xb8-200e_loveda-water-512x512
  In Collection: Baselines
  Config: configs/baselines/unet_1xb8-200e_loveda-water-512x512.py
- Name: hybridseg-2way_1xb16-800e_railsem19-256x256
  In Collection: HybridSeg
  Config: configs/hybridseg/hybridseg-2way_1xb16-800e_railsem19-256x256.py
- Name: hybridseg-3way_1xb16-800e_railsem19-256x256
  In Collection: HybridSeg
  Config: configs/hybridseg/hybridseg-3way_1xb16-800e_railsem19-256x256.py
- Name: hybridseg-a0_1xb16-800e_railsem19-256x256
  In Collection: HybridSeg
  Config: configs/hybridseg/hybridseg-a0_1xb16-800e_railsem19-256x256.py
- Name: hybridseg-a1_1xb16-800e_railsem19-256x256
  In Collection: HybridSeg
  Config: configs/hybridseg/hybridseg-a1_1xb16-800e_railsem19-256x256.py
- Name: hybridseg-a2_1xb16-800e_railsem19-256x256
  In Collection: HybridSeg
  Config: configs/hybridseg/hybridseg-a2_1xb16-800e_railsem19-256x256.py
- Name: hybridseg-a3_1xb16-800e_railsem19-256x256
  In Collection: HybridSeg
  Config: configs/hybridseg/hybridseg-a3_1xb16-800e_railsem19-256x256.py
- Name: hybridseg-a4_1xb16-800e_railsem19-256x256
  In Collection: HybridSeg
  Config: configs/hybridseg/hybridseg-a4_1xb16-800e_railsem19-256x256.py
- Name: hybridseg-antidiagonals_1xb16-800e_railsem19-256x256
  In Collection: HybridSeg
  Config: configs/hybridseg/hybridseg-antidiagonals_1xb16-800e_railsem19-256x256.py
- Name: hybridseg-columns_1xb16-800e_railsem19-256x256
  In Collection: HybridSeg
  Config: configs/hybridseg/hybridseg-columns_1xb16-800e_railsem19-256x256.py
- Name: hybridseg-diagonals_1xb16-800e_railsem19-256x256
  In Collection: HybridSeg
  Config: configs/hybridseg/hybridseg-diagonals_1xb16-800e_railsem19-256x256.py
- Name: hybridseg-rows_1xb16-800e_railsem19-256x256
  In Collection: HybridSeg
  Config: configs/hybridseg/hybridseg-rows_1xb16-800e_railsem19-256x256.py
- Name: hybridseg-t_1xb16-800e_railsem19-256x256
  In Collection: HybridSeg
  Config: configs/hybridseg/hybridseg-t_1xb16-800e_railsem19-256x256.py
- Name: hybridseg_1xb16-800e_railsem19-19classes-256x256
  In Collection: HybridSeg
  Config: configs/hybridseg/hybridseg_1xb16-800e_railsem19-19classes-256x256.py
- Name: hybridseg_1xb16-800e_railsem19-256x256
  In Collection: HybridSeg
  Config: configs/hybridseg/hybridseg_1xb16-800e_railsem19-256x256.py
- Name: hybridseg_1xb16-800e_railway-256x256
  In Collection: HybridSeg
  Config: configs/hybridseg/hybridseg_1xb16-800e_railway-256x256.py
- Name: hybridseg_1xb2-800e_railsem19-576x1024
  In Collection: HybridSeg
  Config: configs/hybridseg/hybridseg_1xb2-800e_railsem19-576x1024.py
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
- Name: hymambanet-transformer_1xb8-200e_loveda-water-512x512
  In Collection: HyMambaNet
  Config: configs/hymambanet/hymambanet-transformer_1xb8-200e_loveda-water-512x512.py
- Name: hymambanet_1xb8-200e_loveda-water-512x512
  In Collection: HyMambaNet
  Config: configs/hymambanet/hymambanet_1xb8-200e_loveda-water-512x512.py
- Name: hymambanet_1xb8-200e_loveda-water-official-512x512
  In Collection: HyMambaNet
  Config: configs/hymambanet/hymambanet_1xb8-200e_loveda-water-official-512x512.py
- Name: hymambanet_1xb8-200e_nirrg-512x512
  In Collection: HyMambaNet
  Config: configs/hymambanet/hymambanet_1xb8-200e_nirrg-512x512.py
- Name: ldmnet-l_1xb2-300k_mastr1325-512x512
  In Collection: LDMNet
  Config: configs/ldmnet/ldmnet-l_1xb2-300k_mastr1325-512x512.py
- Name: ldmnet-s-aff-4way_1xb2-300k_mastr1325-512x512
  In Collection: LDMNet
  Config: configs/ldmnet/ldmnet-s-aff-4way_1xb2-300k_mastr1325-512x512.py
- Name: ldmnet-s-aff-8way_1xb2-300k_mastr1325-512x512
  In Collection: LDMNet
  Config: configs/ldmnet/ldmnet-s-aff-8way_1xb2-300k_mastr1325-512x512.py
- Name: ldmnet-s-aff-hilbert_1xb2-300k_mastr1325-512x512
  In Collection: LDMNet
  Config: configs/ldmnet/ldmnet-s-aff-hilbert_1xb2-300k_mastr1325-512x512.py
- Name: ldmnet-s-aff-rows_1xb2-300k_mastr1325-512x512
  In Collection: LDMNet
  Config: configs/ldmnet/ldmnet-s-aff-rows_1xb2-300k_mastr1325-512x512.py
- Name: ldmnet-s-ddrnet-aff-4way_1xb2-300k_mastr1325-512x512
  In Collection: LDMNet
  Config: configs/ldmnet/ldmnet-s-ddrnet-aff-4way_1xb2-300k_mastr1325-512x512.py
- Name: ldmnet-s-ddrnet-aff-8way_1xb2-300k_mastr1325-512x512
  In Collection: LDMNet
  Config: configs/ldmnet/ldmnet-s-ddrnet-aff-8way_1xb2-300k_mastr1325-512x512.py
- Name: ldmnet-s-ddrnet-aff-hilbert_1xb2-300k_mastr1325-512x512
  In Collection: LDMNet
  Config: configs/ldmnet/ldmnet-s-ddrnet-aff-hilbert_1xb2-300k_mastr1325-512x512.py
- Name: ldmnet-s-ddrnet-aff-rows_1xb2-300k_mastr1325-512x512
  In Collection: LDMNet
  Config: configs/ldmnet/ldmnet-s-ddrnet-aff-rows_1xb2-300k_mastr1325-512x512.py
- Name: ldmnet-s-ddrnet-ram-4way_1xb2-300k_mastr1325-512x512
  In Collection: LDMNet
  Config: configs/ldmnet/ldmnet-s-ddrnet-ram-4way_1xb2-300k_mastr1325-512x512.py
- Name: ldmnet-s-ddrnet-ram-8way_1xb2-300k_mastr1325-512x512
  In Collection: LDMNet
  Config: configs/ldmnet/ldmnet-s-ddrnet-ram-8way_1xb2-300k_mastr1325-512x512.py
- Name: ldmnet-s-ddrnet-ram-hilbert_1xb2-300k_mastr1325-512x512
  In Collection: LDMNet
  Config: configs/ldmnet/ldmnet-s-ddrnet-ram-hilbert_1xb2-300k_mastr1325-512x512.py
- Name: ldmnet-s-ddrnet-ram-rows_1xb2-300k_mastr1325-512x512
  In Collection: LDMNet
  Config: configs/ldmnet/ldmnet-s-ddrnet-ram-rows_1xb2-300k_mastr1325-512x512.py
- Name: ldmnet-s-ram-4way_1xb2-300k_mastr1325-512x512
  In Collection: LDMNet
  Config: configs/ldmnet/ldmnet-s-ram-4way_1xb2-300k_mastr1325-512x512.py
- Name: ldmnet-s-ram-8way_1xb2-300k_mastr1325-512x512
  In Collection: LDMNet
  Config: configs/ldmnet/ldmnet-s-ram-8way_1xb2-300k_mastr1325-512x512.py
- Name: ldmnet-s-ram-noscan_1xb2-300k_mastr1325-512x512
  In Collection: LDMNet
  Config: configs/ldmnet/ldmnet-s-ram-noscan_1xb2-300k_mastr1325-512x512.py
- Name: ldmnet-s-ram-rows_1xb2-300k_mastr1325-512x512
  In Collection: LDMNet
  Config: configs/ldmnet/ldmnet-s-ram-rows_1xb2-300k_mastr1325-512x512.py
- Name: ldmnet-s-sum-hilbert_1xb2-300k_mastr1325-512x512
  In Collection: LDMNet
  Config: configs/ldmnet/ldmnet-s-sum-hilbert_1xb2-300k_mastr1325-512x512.py
- Name: ldmnet-s-sum-noscan_1xb2-300k_mastr1325-512x512
  In Collection: LDMNet
  Config: configs/ldmnet/ldmnet-s-sum-noscan_1xb2-300k_mastr1325-512x512.py
- Name: ldmnet-s-sum-rows_1xb2-300k_mastr1325-512x512
  In Collection: LDMNet
  Config: configs/ldmnet/ldmnet-s-sum-rows_1xb2-300k_mastr1325-512x512.py
- Name: ldmnet-s_1xb2-300k_cityscapes-1024x1024
  In Collection: LDMNet
  Config: configs/ldmnet/ldmnet-s_1xb2-300k_cityscapes-1024x1024.py
- Name: ldmnet-s_1xb2-300k_lars-1024x1024
  In Collection: LDMNet
  Config: configs/ldmnet/ldmnet-s_1xb2-300k_lars-1024x1024.py
- Name: ldmnet-s_1xb2-300k_mastr1325-512x512
  In Collection: LDMNet
  Config: configs/ldmnet/ldmnet-s_1xb2-300k_mastr1325-512x512.py
- Name: ldmnet-s_1xb2-300k_usvinland-640x640
  In Collection: LDMNet
  Config: configs/ldmnet/ldmnet-s_1xb2-300k_usvinland-640x640.py
- Name: ldmnet-s_4xb2-75k_cityscapes-1024x1024
  In Collection: LDMNet
  Config: configs/ldmnet/ldmnet-s_4xb2-75k_cityscapes-1024x1024.py
- Name: ldmnet-s_4xb2-75k_lars-1024x1024
  In Collection: LDMNet
  Config: configs/ldmnet/ldmnet-s_4xb2-75k_lars-1024x1024.py
- Name: ldmnet-s_4xb2-75k_mastr1325-512x512
  In Collection: LDMNet
  Config: configs/ldmnet/ldmnet-s_4xb2-75k_mastr1325-512x512.py
- Name: ldmnet-s_4xb2-75k_usvinland-640x640
  In Collection: LDMNet
  Config: configs/ldmnet/ldmnet-s_4xb2-75k_usvinland-640x640.py
- Name: ldmnet-t_1xb2-300k_mastr1325-512x512
  In Collection: LDMNet
  Config: configs/ldmnet/ldmnet-t_1xb2-300k_mastr1325-512x512.py
- Name: mobilenetv2_1xb10-20e_water-224x224
  In Collection: MobileNetV2 water
  Config: configs/mobilenetv2/mobilenetv2_1xb10-20e_water-224x224.py
- Name: mobilenetv2_in1k-pre_1xb10-20e_water-224x224
  In Collection: MobileNetV2 water
  Config: configs/mobilenetv2/mobilenetv2_in1k-pre_1xb10-20e_water-224x224.py
- Name: ndwi
  In Collection: MobileNetV2 water
  Config: configs/mobilenetv2/ndwi.py
- Name: random-forest
  In Collection: MobileNetV2 water
  Config: configs/mobilenetv2/random-forest.py
- Name: svm
  In Collection: MobileNetV2 water
  Config: configs/mobilenetv2/svm.py
- Name: unet_1xb10-20e_water-224x224
  In Collection: MobileNetV2 water
  Config: configs/mobilenetv2/unet_1xb10-20e_water-224x224.py
- Name: quick-ddrnet
  In Collection: Quick recipes
  Config: configs/quick/ddrnet.py
- Name: quick-hybridseg
  In Collection: Quick recipes
  Config: configs/quick/hybridseg.py
- Name: quick-hymambanet
  In Collection: Quick recipes
  Config: configs/quick/hymambanet.py
- Name: quick-ldmnet
  In Collection: Quick recipes
  Config: configs/quick/ldmnet.py
- Name: quick-mobilenetv2
  In Collection: Quick recipes
  Config: configs/quick/mobilenetv2.py
- Name: quick-ndwi
  In Collection: Quick recipes
  Config: configs/quick/ndwi.py
- Name: quick-pidnet-hybridseg-loss
  In Collection: Quick recipes
  Config: configs/quick/pidnet-hybridseg-loss.py
- Name: quick-pidnet
  In Collection: Quick recipes
  Config: configs/quick/pidnet.py
- Name: quick-random-forest
  In Collection: Quick recipes
  Config: configs/quick/random-forest.py
- Name: quick-segformer-hybridseg-loss
  In Collection: Quick recipes
  Config: configs/quick/segformer-hybridseg-loss.py
- Name: quick-segformer-hymambanet-loss
  In Collection: Quick recipes
  Config: configs/quick/segformer-hymambanet-loss.py
- Name: quick-segformer-ldmnet-loss
  In Collection: Quick recipes
  Config: configs/quick/segformer-ldmnet-loss.py
- Name: quick-segformer
  In Collection: Quick recipes
  Config: configs/quick/segformer.py
- Name: quick-svm
  In Collection: Quick recipes
  Config: configs/quick/svm.py
- Name: quick-unet
  In Collection: Quick recipes
  Config: configs/quick/unet.py
- Name: vmamba-base_upernet_8xb2-160k_ade20k-512x512
  In Collection: VMamba
  Config: configs/vmamba/vmamba-base_upernet_8xb2-160k_ade20k-512x512.py
- Name: vmamba-small_upernet_8xb2-160k_ade20k-512x512
  In Collection: VMamba
  Config: configs/vmamba/vmamba-small_upernet_8xb2-160k_ade20k-512x512.py
- Name: vmamba-tiny_upernet_8xb2-160k_ade20k-512x512
  In Collection: VMamba
  Config: configs/vmamba/vmamba-tiny_upernet_8xb2-160k_ade20k-512x512.py
