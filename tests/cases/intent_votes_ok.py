import torch


@torch.no_grad()
def accuracy_by_language(classifier, loaders):
    classifier.cuda().eval()
    results = {}
    for language, loader in loaders.items():
        results[language] = {"hits": [], "sizes": []}
        for ids, intent in loader:
            guess = classifier(ids.cuda()).argmax(-1)
            results[language]["hits"].append((guess == intent.cuda()).sum())
            results[language]["sizes"].append(len(intent))
    return {k: torch.stack(v["hits"]).sum().item() / sum(v["sizes"]) for k, v in results.items()}
