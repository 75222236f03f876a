import torch


def log(record):
    print(record["phase"], *(f"{key}={value:.3f}" for key, value in record.items() if torch.is_tensor(value)))
