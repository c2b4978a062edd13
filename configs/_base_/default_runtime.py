custom_imports = dict(imports=["mmseg_mamba"])
default_scope = "mmseg"
runner_type = "SegRunner"
randomness = dict(seed=0)
env_cfg = dict(
    # With no cudnn_benchmark, cuDNN tunes itself in training but not in testing, where sizes vary.
    mp_cfg=dict(mp_start_method="fork", opencv_num_threads=0),
    dist_cfg=dict(backend="nccl"),
)
visualizer = dict(type="SegLocalVisualizer", vis_backends=[dict(type="LocalVisBackend")])
log_level = "INFO"
load_from = None
resume = False
tta_model = dict(type="mmseg_mamba.MultiViewTTAModel", scales=(0.75, 1.0, 1.25))
