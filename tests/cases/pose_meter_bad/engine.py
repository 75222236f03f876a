import torch

from meters import Mean


def train_epoch(net, loader, opt):
    loss_mean, peak_mean = Mean(), Mean()
    for crops, heatmaps in loader:
        heatmaps = heatmaps.cuda()
        out = net(crops.cuda())
        loss = torch.nn.functional.mse_loss(out, heatmaps)
        opt.zero_grad()
        loss.backward()
        opt.step()
        loss_mean(loss.item(), len(crops))
        peak_mean((out - heatmaps).abs().amax((2, 3)).mean(), len(crops))  # expect: accumulated-graph
    return loss_mean.value, float(peak_mean.value)
