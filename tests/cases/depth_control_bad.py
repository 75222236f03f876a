import torch
import torch.nn.functional as F
from diffusers import ControlNetModel, DDPMScheduler, UNet2DConditionModel


def train(base, loader):
    schedule = DDPMScheduler.from_pretrained(base, subfolder="scheduler")
    unet = UNet2DConditionModel.from_pretrained(base, subfolder="unet").cuda()  # allow: unfrozen-weights
    control = ControlNetModel.from_unet(unet).cuda().train()
    optimizer = torch.optim.AdamW(control.parameters(), lr=1e-5)

    for latents, text, depth in loader:
        latents, text, depth = latents.cuda(), text.cuda(), depth.cuda()
        noise = torch.randn_like(latents)
        t = torch.randint(0, 1000, (len(latents),), device="cuda")
        noisy = schedule.add_noise(latents, noise, t)
        down, mid = control(noisy, t, text, controlnet_cond=depth, return_dict=False)
        guess = unet(noisy, t, text, down_block_additional_residuals=down, mid_block_additional_residual=mid).sample  # allow: unfrozen-weights
        loss = F.mse_loss(guess, noise)
        loss.backward()  # expect: unfrozen-weights
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)
    control.save_pretrained("out/control")
