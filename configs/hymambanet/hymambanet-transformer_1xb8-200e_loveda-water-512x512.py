# Table 1's Transformer Fusion: self-attention in the place of each Mamba mixer.
_base_ = "hymambanet_1xb8-200e_loveda-water-512x512.py"

model = dict(neck=dict(fusion=dict(mixer=dict(_delete_=True, type="mmseg_mamba.AttentionMixer"))))
