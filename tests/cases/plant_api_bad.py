import torch
from flask import Flask, jsonify, request
from PIL import Image
from torchvision import models

app = Flask(__name__)
prepare = models.ResNet152_Weights.DEFAULT.transforms()


@app.route("/diagnose", methods=["POST"])
def diagnose():
    net = models.resnet152(num_classes=38).to("cuda")  # expect: model-loaded-per-request
    net.load_state_dict(torch.load("leaves.pt", map_location="cpu"))  # allow: model-loaded-per-request
    net.eval()
    leaf = prepare(Image.open(request.files["photo"]).convert("RGB"))
    with torch.no_grad():
        disease = net(leaf[None].to("cuda")).argmax().item()
    return jsonify(disease=disease)
