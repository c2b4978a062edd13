_base_ = "adam_200e.py"

optim_wrapper = dict(optimizer=dict(type="AdamW", lr=2e-4, weight_decay=1e-4))
train_cfg = dict(max_epochs=800, val_interval=5)
effective_batch = 16
