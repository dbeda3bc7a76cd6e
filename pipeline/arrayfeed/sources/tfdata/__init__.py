"""Folders from `tf.data.Dataset.save`, read without the seconds that importing TensorFlow takes."""

from arrayfeed.sources.formats import FolderFormat
from arrayfeed.sources.tfdata.messages import METADATA_FILE, SPEC_FILE
from arrayfeed.sources.tfdata.source import SavedDataset

FORMAT = FolderFormat((SPEC_FILE, METADATA_FILE), SavedDataset)
