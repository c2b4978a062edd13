_base_ = "../mobilenetv2/random-forest.py"
