_base_ = [
    "../_base_/models/deeplabv3plus.py",
    "../_base_/datasets/mastr1325.py",
    "../_base_/schedules/adamw_300k.py",
    "../_base_/default_runtime.py",
]

head = dict(num_classes=3, sampler=dict(type="OHEMPixelSampler", thresh=0.7, min_kept=100_000))
model = dict(data_preprocessor=dict(size=(512, 512)), decode_head=head, auxiliary_head=head)
