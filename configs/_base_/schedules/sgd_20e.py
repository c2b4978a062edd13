_base_ = "adam_200e.py"

optim_wrapper = dict(optimizer=dict(type="SGD", lr=1e-3, momentum=0.9, weight_decay=0.005))
param_scheduler = None
train_cfg = dict(max_epochs=20)
effective_batch = 10
