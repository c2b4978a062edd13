# Table 8: the eight-way scan (OSSM).
_base_ = "ldmnet-s_1xb2-300k_mastr1325-512x512.py"

axes = ("rows", "columns", "diagonals", "anti_diagonals")
model = dict(neck=dict(scan=dict(orders=axes + tuple(f"{axis}_reversed" for axis in axes))))
