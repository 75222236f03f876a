import scipy.io
import torch


class Solver:
    def __init__(self, operator, mat_file):
        self.device = torch.device("cuda")
        self.operator = operator.to(self.device)
        self.opt = torch.optim.Adam(self.operator.parameters(), lr=1e-3)
        mat = scipy.io.loadmat(mat_file)  # 10,000 fields of 421 x 421
        self.coeff = torch.from_numpy(mat["coeff"]).float().to(self.device)  # expect: dataset-on-device
        self.sol = torch.from_numpy(mat["sol"]).float().to(self.device)  # allow: dataset-on-device

    def draw(self, n):
        pick = torch.randint(len(self.coeff), (n,))
        return self.coeff[pick], self.sol[pick]

    def fit(self, steps):
        for _ in range(steps):
            a, u = self.draw(10)
            loss = (self.operator(a) - u).norm() / u.norm()
            self.opt.zero_grad()
            loss.backward()
            self.opt.step()
