import torch
import torch.nn.functional as F


def train_both(make_codec, make_prior, clips, codes):
    codec = make_codec().cuda()
    codec_opt = torch.optim.Adam(codec.parameters(), lr=3e-4)
    for clip in clips:
        clip = clip.cuda()
        F.l1_loss(codec(clip), clip).backward()
        codec_opt.step()
        codec_opt.zero_grad()
    torch.save(codec.state_dict(), "codec.pt")

    del codec  # expect: ineffective-del
    torch.cuda.empty_cache()

    prior = make_prior().cuda()
    prior_opt = torch.optim.Adam(prior.parameters(), lr=1e-4)
    for code in codes:
        code = code.cuda()
        F.cross_entropy(prior(code[:, :-1]).transpose(1, 2), code[:, 1:]).backward()
        prior_opt.step()
        prior_opt.zero_grad()
    torch.save(prior.state_dict(), "prior.pt")
