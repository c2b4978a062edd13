# Water against the rest: the quarters of each image that hold water, split 70/15/15 by image.
_base_ = "overhead_512x512.py"

train_dataloader = dict(dataset=dict(data_root="data/loveDA", preset="loveda-water"))
val_dataloader = dict(dataset=dict(data_root="data/loveDA", preset="loveda-water"))
test_dataloader = dict(dataset=dict(data_root="data/loveDA", preset="loveda-water"))
