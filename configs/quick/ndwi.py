_base_ = "../mobilenetv2/ndwi.py"
