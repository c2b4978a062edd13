_base_ = "mobilenetv2_1xb10-20e_water-224x224.py"

model = dict(backbone=dict(pretrained="timm/mobilenetv2_100.ra_in1k"))
