import torch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
BATCH = 128
TRAIN_FILE = "data/jets_2M_125x125.pkl"
