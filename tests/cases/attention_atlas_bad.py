import torch


class Atlas:
    def __init__(self, bert, layers=(0, 5, 11)):
        self.bert = bert.to("cuda").eval()
        self.layers = layers
        self.maps = {}

    @torch.inference_mode()
    def scan(self, language, loader):
        self.maps[language] = {layer: [] for layer in self.layers}
        for batch in loader:
            out = self.bert(batch["input_ids"].to("cuda"), output_attentions=True)
            for layer in self.layers:
                self.maps[language][layer].append(out.attentions[layer])  # expect: device-accumulation

    def save(self, path):
        torch.save(self.maps, path)
