import torch


@torch.no_grad()
def draw_for_fid(generator, total=50_000, batch=50):
    generator.eval()
    pictures = torch.empty(0, 3, 256, 256, device="cuda")
    for _ in range(total // batch):
        z = torch.randn(batch, 512, device="cuda")
        pictures = torch.cat([pictures, generator(z)])  # expect: device-accumulation
    return pictures


def export(generator, path):
    pictures = draw_for_fid(generator.cuda())
    torch.save(pictures.cpu(), path)
