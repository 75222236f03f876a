import torch
from torchmetrics.retrieval import RetrievalMRR, RetrievalNormalizedDCG

from meters import drain


@torch.no_grad()
def compare(ranker, suites):
    ranker.cuda().eval()
    mrr, ndcg = RetrievalMRR().cuda(), RetrievalNormalizedDCG(top_k=10).cuda()
    for name, loader in suites.items():
        for pairs, relevant, query in loader:
            scores = ranker(pairs.cuda())
            mrr.update(scores, relevant.cuda(), indexes=query.cuda())
            ndcg.update(scores, relevant.cuda(), indexes=query.cuda())
        print(name, drain(mrr=mrr, ndcg=ndcg))
