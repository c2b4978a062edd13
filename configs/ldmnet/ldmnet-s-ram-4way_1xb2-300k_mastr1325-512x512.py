# Table 8: the four-way scan (SS2D).
_base_ = "ldmnet-s_1xb2-300k_mastr1325-512x512.py"

model = dict(neck=dict(scan=dict(orders=("rows", "rows_reversed", "columns", "columns_reversed"))))
