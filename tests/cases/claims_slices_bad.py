import torch
from transformers import AutoModel, AutoTokenizer

tok = AutoTokenizer.from_pretrained("roberta-large")
roberta = AutoModel.from_pretrained("roberta-large").cuda()
roberta.eval()

with open("patent_claims.txt") as fh:
    claims = fh.read().splitlines()

vectors = []
for i in range(0, len(claims), 16):
    enc = tok(claims[i:i + 16], padding=True, truncation=True, return_tensors="pt").to("cuda")
    states = roberta(**enc).last_hidden_state  # allow: missing-no-grad
    vectors.append(states[:, 0].cpu())  # expect: stored-graph
    torch.cuda.empty_cache()  # allow: empty-cache-in-loop

torch.save(torch.cat(vectors), "claims.pt")
