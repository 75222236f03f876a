from torchvision.utils import save_image


class Callback:
    def on_batch_end(self, out, labels):
        pass

    def on_end(self):
        pass


class Progress(Callback):
    def on_batch_end(self, out, labels):
        print(f"mean error {out['error_map'].mean().item():.4f}")


class HeatmapWriter(Callback):
    def __init__(self, folder):
        self.folder, self.maps = folder, []

    def on_batch_end(self, out, labels):
        self.maps.extend(out["error_map"])  # expect: device-accumulation

    def on_end(self):
        peak = max(m.max().item() for m in self.maps)
        for i, m in enumerate(self.maps):
            save_image(m / peak, f"{self.folder}/{i:06d}.png")
