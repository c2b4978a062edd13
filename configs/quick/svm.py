_base_ = "../mobilenetv2/svm.py"
