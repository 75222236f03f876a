"""Train a shared body with a personal head for each client."""
import random
import torch
import torch.nn as nn
import torch.nn.functional as F


class Client:
    def __init__(self):
        self.head = nn.Linear(2048, 2048, device="cuda")
        self.opt = torch.optim.Adam(self.head.parameters(), 1e-4)

    def update(self, body):
        x = torch.randn(64, 2048, device="cuda")
        self.opt.zero_grad()
        F.mse_loss(self.head(body(x)), x).backward()
        self.opt.step()


body = nn.Sequential(nn.Linear(2048, 2048), nn.ReLU()).cuda()
server = torch.optim.SGD(body.parameters(), 0.01)
clients = [Client() for _ in range(330)]
for round_number in range(5000):
    server.zero_grad()
    for client in random.sample(clients, 2):
        client.update(body)
    server.step()
