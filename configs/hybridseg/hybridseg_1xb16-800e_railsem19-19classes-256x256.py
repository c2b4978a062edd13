_base_ = "hybridseg_1xb16-800e_railsem19-256x256.py"

model = dict(decode_head=dict(num_classes=19))
train_dataloader = dict(dataset=dict(preset="railsem19"))
val_dataloader = dict(dataset=dict(preset="railsem19"))
test_dataloader = dict(dataset=dict(preset="railsem19"))
