# For a folder, given with --data, whose masks hold the paper's ids.
_base_ = "hybridseg_1xb16-800e_railsem19-256x256.py"

legend = dict(
    names=["background", "person", "foreign_object", "track"], values=[[0], [1], [2], [3]]
)
train_dataloader = dict(dataset=dict(data_root=None, legend=legend))
val_dataloader = dict(dataset=dict(data_root=None, legend=legend))
test_dataloader = dict(dataset=dict(data_root=None, legend=legend))
