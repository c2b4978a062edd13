"""Folders of images and masks, read into MMSeg's pipelines."""

from . import transforms
from .dataset import FolderDataset
