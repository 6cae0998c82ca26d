"""Images and text with their labels and splits."""

from abstain.nn.data.dataset import Dataset
from abstain.nn.data.sources import load_data

__all__ = ["Dataset", "load_data"]
