"""One small program for each kind of mistake that real code has shown. A `# MEM...` comment marks a finding."""

import pytest
from support import LEAKY, assert_marked

import memlint

PROGRAMS = {
    "severity follows what stays alive": """
        def train(model, loader, optimizer):
            plain = side = 0
            for x, y in loader:
                out = model(x)
                loss = F.mse_loss(out, y)
                loss.backward()
                optimizer.step()
                plain += loss * len(x)  # MEM101 warning
                side += (out.sigmoid() * y).mean()  # MEM101 error
    """,
    "a total over the discriminators of one step is bounded": """
        def train(critics, generator, feed, steps):
            for _ in range(steps):
                fake = generator(feed.next())
                total = 0
                for k in range(len(critics)):
                    loss = critics[k](fake.detach()).mean()
                    loss.backward()
                    total += loss
                critics[0](fake).mean().backward()
    """,
    "so is one over a count of parts, where the batch travels on self": """
        from six.moves import range
        class Trainer:
            def train(self):
                for step, batch in enumerate(self.loader):
                    self.load(batch)
                    total = 0
                    for k in range(self.count):
                        loss = self.critics[k](self.images).mean()
                        loss.backward()
                        total += loss
    """,
    "a graph that is read from an object may be shared": """
        def update(agent, critic, x):
            code = agent(x)
            agent.divergence().backward(retain_graph=True)
            critic(code).mean().backward()
    """,
    "decoding unrolls time inside one batch": """
        def evaluate(model, tokens, state):
            model.eval()
            for t in range(tokens.size(1)):
                out, state = model(tokens[:, t], state)  # MEM201
                print(out.argmax())
    """,
    "data of unknown origin draws a note": """
        def fit(features):
            return DataLoader(TensorDataset(features.cuda()), 32)  # MEM301 note
    """,
    "accumulating for one backward is no leak": """
        def train(model, loader):
            total = 0
            for step, (x, y) in enumerate(loader):
                total += F.mse_loss(model(x), y)
                if step % 4 == 3:
                    total.backward()
                    total = 0
    """,
    "a window of recent losses is bounded": """
        def train(model, loader):
            recent = []
            for x, y in loader:
                loss = F.mse_loss(model(x), y)
                loss.backward()
                recent.append(loss)
                if len(recent) > 10:
                    recent.pop(0)
    """,
    "every tensor is a Variable": """
        class Mean:
            total = 0
            def add(self, value):
                if isinstance(value, torch.autograd.Variable):
                    value = value.data.sum()
                elif isinstance(value, torch.Tensor):
                    value = value.sum()
                self.total += value

        def train(model, loader, criterion):
            mean = Mean()
            for x, y in loader:
                loss = criterion(model(x), y)
                loss.backward()
                mean.add(loss)
    """,
    "a helper that is given the optimizer may run backward": """
        def train(model, loader, optimizer, scaler, mode):
            model.train(mode)
            for x, y in loader:
                optimizer.zero_grad()
                scaler(F.mse_loss(model(x.cuda()), y), optimizer)
    """,
    "distributed autograd differentiates": """
        def train(loader, context):
            model = nn.Linear(4, 4)
            for x in loader:
                torch.distributed.autograd.backward(context, [model(x.cuda()).sum()])
    """,
    "freezing is followed through a copy of the list": """
        def embed(loader):
            model = nn.Linear(4, 4).eval()
            for weight in list(model.parameters()):
                weight.requires_grad = False
            return [model(x).cpu() for x in loader]
    """,
    "the other arm of isinstance is no module": """
        def evaluate(scorers, texts):
            for scorer in scorers:
                if isinstance(scorer, nn.Module):
                    scorer.eval()
                else:
                    print(scorer(texts))
    """,
    "a pretrained model comes in eval mode": """
        def embed(batches):
            model = transformers.AutoModel.from_pretrained("bert").to("cuda")
            return [model(**each).pooler_output for each in batches]  # MEM102 # MEM201
    """,
    "class scores from a batch on the device come from a model": """
        def test(net, loader, device):
            for images, labels in loader:
                print(net(images.to(device)).argmax(1) == labels)  # MEM201 warning
    """,
    "the top of the file sets the mode for its functions": """
        served, frozen = torch.load("a.pt"), nn.Linear(2, 2)
        served.eval()
        frozen.requires_grad_(False)
        def serve(x):
            return served(x).argmax()  # MEM201 warning
        def predict(x):
            return frozen(x).argmax()
    """,
    "a name alone does not make a model": """
        class App:
            def inference(self, camera):
                for frame in camera:
                    self.model(frame, conf=0.5)[0].plot()
    """,
    "a warm-up is a one-off": """
        def test(model):
            model.eval()
            model(torch.zeros(1, 3, 8, 8).cuda())  # MEM201 note
    """,
    "a helper that also trains is reported where it evaluates": """
        def loss_of(model, batch):
            return F.mse_loss(model(batch), batch)

        def fit(model, loader, held_out):
            for batch in loader:
                loss_of(model, batch).backward()
            model.eval()
            for batch in held_out:
                print(loss_of(model, batch).item())  # MEM201 warning
    """,
    "a rollout stays in its own function": """
        def act(policy, state):
            return policy(state).argmax().item()  # MEM201 note

        def main():
            policy = nn.Linear(4, 2)
            for _ in range(1000):
                print(act(policy, torch.tensor(observe())))
                policy(sample()).sum().backward()
    """,
    "a model's own predict leaves the mode to its caller": """
        class Ranker(nn.Module):
            def __init__(self):
                self.table = nn.Embedding(8, 8)
            def predict(self, hops):
                return [self.table(each.cuda()) for each in hops]
    """,
    "a method that sets eval mode does not rely on its base": """
        import federation
        class Server(federation.Base):
            def score(self, loader):
                self.model.eval()
                for x in loader:
                    print(self.model(x).argmax())  # MEM201
            def val_step(self, x):
                return self.model(x).argmax()
    """,
    "a statistic that is set once is no chain": """
        class Bank(nn.Module):
            def __init__(self):
                self.register_buffer("scale", torch.zeros(1))
                self.register_buffer("mean", torch.zeros(8))
            def forward(self, x):
                if self.scale[0] == 0:
                    self.scale[0] = x.mean()
                if self.tracks:
                    self.mean.copy_(0.9 * self.mean + 0.1 * x.mean(0))  # MEM103
    """,
    "an unknown volatile flag may be False": """
        def wrap(x, training=True):
            return torch.autograd.Variable(x, volatile=not training)  # MEM203
    """,
    "token ids are small": """
        def loader_of(tokenizer, texts):
            return DataLoader(tokenizer(texts)["input_ids"].cuda(), 8)
    """,
    "only a reached process group makes ranks": """
        def unused():
            torch.distributed.init_process_group("nccl")

        def resume(model, optimizer, path):
            saved = torch.load(path)  # MEM403 note
            model.load_state_dict(saved["model"])
            optimizer.load_state_dict(saved["optimizer"])
    """,
    "an initializer for each fold is no leak": """
        def cross_validate(session, folds):
            for fold in folds:
                session.run(tf.global_variables_initializer())
    """,
    "a small cache of modules is bounded": """
        @functools.lru_cache(maxsize=1)
        def weights(model: nn.Module):
            return list(model.parameters())
    """,
    "builtins and methods may share a name with the analysis's own words": """
        def train(model, dataset, rows):
            for x in dataset.enumerate():
                model([x][slice(0, 1)], list(zip)).backward()
    """,
}
EVALUATE = "def evaluate(model, loader):\n    model.eval()\n    for x in loader:\n        print(model(x).argmax()){}\n"
PROJECTS = {
    "one caller with grad on is enough": {
        "scoring.py": EVALUATE.format("  # MEM201"),
        "a.py": "from scoring import evaluate\nwith torch.no_grad():\n    evaluate(model, loader)",
        "b.py": "import scoring\nscoring.evaluate(model, loader)",
    },
    "a caller two files away turns grad off": {
        "scoring.py": EVALUATE.format(""),
        "report.py": "from scoring import evaluate as run\ndef report(model, loader):\n    run(model, loader)",
        "main.py": "from report import report\nwith torch.inference_mode():\n    report(model, loader)",
    },
    "a base class turns grad off": {
        "base.py": "class Base:\n    def run(self):\n        with torch.no_grad():\n            self.validate()",
        "mine.py": """
            from base import Base
            class Mine(Base):
                def validate(self):
                    self.model.eval()
                    for x in self.loader:
                        print(self.model(x).argmax())
        """,
    },
    "a tokenizer's encode is no forward": {
        "hub.py": "class Hub(nn.Module):\n    def encode(self, text):\n        return self.vocabulary(text)",
        "main.py": "def ids(model, texts):\n    model.eval()\n    return [model.encode(each) for each in texts]",
    },
    "another class's attribute is no reset": {
        "other.py": "class Other:\n    def reset(self):\n        self.state = None",
        "cell.py": """
            class Cell(nn.Module):
                def __init__(self):
                    self.rnn, self.state = nn.GRU(4, 4), None
                def forward(self, x):
                    out, self.state = self.rnn(x, self.state)  # MEM103
                    return out
        """,
    },
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(project, name):
    assert_marked(project, {"job.py": PROGRAMS[name]})


@pytest.mark.parametrize("name", PROJECTS)
def test_project(project, name):
    assert_marked(project, PROJECTS[name])


def test_other_frameworks_are_left_alone():
    assert not memlint.check_source(LEAKY.replace("torch", "mxnet")).findings
