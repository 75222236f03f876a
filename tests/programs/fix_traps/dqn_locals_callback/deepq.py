import torch.nn.functional as F


def learn(model, optimizer, replay_loader, callback=None):
    td_total = 0.0
    for step, (state, action, reward) in enumerate(replay_loader):
        td_loss = F.smooth_l1_loss(model(state).gather(1, action), reward)
        optimizer.zero_grad()
        td_loss.backward()
        optimizer.step()
        td_total += td_loss
        if callback is not None:
            callback(locals())
    print(f"done, {td_total:.3f}")
