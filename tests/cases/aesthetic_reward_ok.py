import torch

from nets import AestheticScorer, Painter

painter = Painter().cuda()
reward_model = AestheticScorer.from_pretrained("scorer").cuda().eval()
reward_model.requires_grad_(False)
opt = torch.optim.AdamW(painter.parameters(), lr=1e-5)

for step in range(2000):
    pictures = painter(torch.randn(8, 512, device="cuda"))
    reward = reward_model(pictures)
    loss = -reward.mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    if step % 50 == 0:
        print(step, reward.mean().item())
