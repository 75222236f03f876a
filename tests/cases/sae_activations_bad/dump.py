import torch
from torch.utils.data import DataLoader

from pile import lm, token_blocks

lm.cuda().eval()
rows = torch.empty(len(token_blocks), 128, 2048, dtype=torch.float16, device="cuda")  # allow: device-accumulation # allow: dataset-on-device
at = 0
with torch.no_grad():
    for ids in DataLoader(token_blocks, batch_size=64):
        hidden = lm(ids.cuda(), output_hidden_states=True).hidden_states[12]
        rows[at:at + len(ids)] = hidden  # allow: device-accumulation
        at += len(ids)
torch.save(rows, "layer12_activations.pt")
