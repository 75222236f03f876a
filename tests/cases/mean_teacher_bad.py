import copy

import torch
import torch.nn.functional as F


def semi_supervised(net, labelled, unlabelled, decay=0.999):
    net.cuda()
    shadow = copy.deepcopy(net)  # allow: unfrozen-weights
    opt = torch.optim.SGD(net.parameters(), lr=0.03, momentum=0.9)
    for (x, y), (weak, strong) in zip(labelled, unlabelled):
        aim = shadow(weak.cuda()).softmax(1)  # expect: missing-no-grad
        loss = F.cross_entropy(net(x.cuda()), y.cuda())
        loss = loss + 10 * F.mse_loss(net(strong.cuda()).softmax(1), aim)
        opt.zero_grad()
        loss.backward()
        opt.step()
        with torch.no_grad():
            for slow, fast in zip(shadow.parameters(), net.parameters()):
                slow.lerp_(fast, 1 - decay)
    return shadow
