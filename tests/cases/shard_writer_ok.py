import torch


class ShardWriter:
    def __init__(self, folder, batches_per_shard=8):
        self.folder, self.limit = folder, batches_per_shard
        self.pending, self.count = [], 0

    def add(self, rows):
        self.pending.append(rows)
        if len(self.pending) >= self.limit:
            self.flush()

    def flush(self):
        if self.pending:
            torch.save(torch.cat(self.pending).cpu(), f"{self.folder}/{self.count:05d}.pt")
            self.pending.clear()
            self.count += 1


def index_passages(encoder, loader, folder):
    writer = ShardWriter(folder)
    with torch.inference_mode():
        for ids in loader:
            writer.add(encoder(ids.cuda()))
    writer.flush()
