from collections import defaultdict

import torch
import torch.nn.functional as F


def robustness(model, loaders, out_file):
    model.cuda().eval()
    report = defaultdict(lambda: defaultdict(list))
    for (corruption, severity), loader in loaders.items():
        for images, labels in loader:
            logits = model(images.cuda())  # allow: missing-no-grad
            nll = F.cross_entropy(logits, labels.cuda())
            report[corruption][severity].append({"n": len(labels), "nll": nll})  # expect: stored-graph
    with open(out_file, "w") as fh:
        for corruption, levels in report.items():
            for severity, rows in levels.items():
                mean = sum(r["nll"].item() * r["n"] for r in rows) / sum(r["n"] for r in rows)
                print(corruption, severity, mean, file=fh)
