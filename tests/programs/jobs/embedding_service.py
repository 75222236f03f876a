import sqlite3

import torch
import torch.nn as nn
import torch.nn.functional as F

encoder = nn.Sequential(nn.EmbeddingBag(5000, 128), nn.Linear(128, 768)).cuda().eval()
db = sqlite3.connect(":memory:")
db.execute("CREATE TABLE responses (request INTEGER PRIMARY KEY, body BLOB)")


@torch.inference_mode()
def handle(request, tokens):
    row = db.execute("SELECT body FROM responses WHERE request = ?", (request,)).fetchone()
    if row is not None:
        return row[0]
    body = F.normalize(encoder(tokens.cuda()), dim=1).cpu().numpy().tobytes()
    with db:
        db.execute("INSERT INTO responses VALUES (?, ?)", (request, body))
    return body


sent = 0
for request in range(8000):
    sent += len(handle(request, torch.randint(5000, (64, 40))))
print("bytes sent", sent)
