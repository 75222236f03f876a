import torch


class TestLoop:
    def __init__(self, model, callbacks=()):
        self.model, self.callbacks = model.cuda().eval(), list(callbacks)

    def step(self, images):
        recon = self.model(images).sample
        return {"error_map": (recon - images).abs(), "recon": recon}  # allow: device-accumulation

    def run(self, loader):
        for images, labels in loader:
            with torch.no_grad():
                out = self.step(images.cuda())
            for cb in self.callbacks:
                cb.on_batch_end(out, labels)  # allow: device-accumulation
        for cb in self.callbacks:
            cb.on_end()
