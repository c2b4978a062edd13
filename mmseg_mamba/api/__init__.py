"""The commands as functions. Each takes its command's options as keywords and returns its result.

They show progress on the console, and raise `InputError` where a command prints an error.
"""

from .demonstration import Demo, demo
from .maps import areas, change, score, tile
from .networks import benchmark, export, info
from .prediction import predict
from .runs import TrainedRun, check, compare, test, train
