"""Train on crops, then refine on full volumes after the learning rate decays."""
import torch
import torch.nn as nn
import torch.nn.functional as F


def unit(cin):
    return nn.Sequential(nn.Conv3d(cin, 32, 3, padding=1), nn.ReLU())


def main():
    net = nn.Sequential(unit(1), *[unit(32) for _ in range(6)], nn.Conv3d(32, 1, 1)).cuda()
    opt = torch.optim.Adam(net.parameters(), 1e-3)
    sched = torch.optim.lr_scheduler.ExponentialLR(opt, 0.9995)
    for _ in range(6000):
        scan = torch.randn(2, 1, 256, 256, 256, device="cuda")
        if opt.param_groups[0]["lr"] > 1e-4:
            scan = scan[..., 96:160, 96:160, 96:160]
        F.binary_cross_entropy_with_logits(net(scan), (scan > 1).float()).backward()
        opt.step()
        opt.zero_grad()
        sched.step()


if __name__ == "__main__":
    main()
