"""Calls that read, convert and batch data."""

from __future__ import annotations

import re

from memlint.knowledge import within, words

ARRAY_READERS = (
    within("numpy", "load loadtxt genfromtxt fromfile")
    | within("pandas", "read_csv read_parquet read_pickle read_hdf read_excel read_feather")
    | words("h5py.File scipy.io.loadmat sklearn.datasets.fetch_openml")
)
"""One call can hold a whole data set."""
SAMPLE_READERS = words(
    """cv2.imread PIL.Image.open imageio.imread imageio.v2.imread imageio.v3.imread skimage.io.imread tifffile.imread
    matplotlib.pyplot.imread torchvision.io.read_image torchvision.io.decode_image torchvision.io.read_video
    torchaudio.load librosa.load librosa.core.load soundfile.read scipy.io.wavfile.read scipy.misc.imread"""
)
"""One call decodes one image, clip or recording."""
LAZY_READERS = words("PIL.Image.open")
"""They decode nothing until the pixels are used."""
KERAS_DATA = re.compile(r"keras\.datasets\.\w+\.load_data")
SMALL_DATA = re.compile(r"sklearn\.datasets\.(load|make)_\w+")
GRAPH_LIBRARIES = words("torch_geometric dgl ogb torch_sparse")
"""Their networks see the whole graph at once."""

KEEPS_EVERY_ROW = (
    within("numpy", "array asarray ascontiguousarray expand_dims float32 reshape transpose squeeze")
    | within("torchvision.transforms.functional", "to_tensor pil_to_tensor normalize convert_image_dtype")
    | words("cv2.cvtColor sklearn.model_selection.train_test_split")
)
ARRAY_CONCATENATIONS = within("numpy", "stack concatenate vstack hstack")
ROW_KEEPING_METHODS = words("astype convert copy to_numpy drop dropna fillna toarray")

DATA_LOADER = "torch.utils.data.DataLoader"
TENSOR_DATASET = "torch.utils.data.TensorDataset"
