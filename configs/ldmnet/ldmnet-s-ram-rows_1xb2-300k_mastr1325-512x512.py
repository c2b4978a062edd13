# Tables 8 and 9: a row scan (SS) for the Hilbert one.
_base_ = "ldmnet-s_1xb2-300k_mastr1325-512x512.py"

model = dict(neck=dict(scan=dict(orders=("rows",))))
