_base_ = "small.py"

model = dict(neck=dict(mixer=dict(_delete_=True, type="mmseg_mamba.AttentionMixer")))
