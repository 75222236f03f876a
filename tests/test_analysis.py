"""One small program for each kind of mistake that real code has shown. A `# MEM...` comment marks a finding."""

import pytest
from support import LEAKY, assert_marked, write

import memlint

PROGRAMS = {
    "NumPy takes it on every path": """
        def evaluate(model, loader, ranks):
            model.eval()
            for x in loader:
                features = model(x.cuda())
                if ranks > 1:
                    features = torch.stack([features.clone()])
                print(features.cpu().numpy())
    """,
    "unpacking the wrong number of values tells nothing": """
        def step(model, x):
            loss = model(x).sum()
            loss.backward()
            return loss, loss.item()
        def train(model, loader):
            total = 0
            for x in loader:
                number, _, _ = step(model, x)
                total += number
    """,
    "a divisor of a loss has no graph": """
        from toolkit import load_sizes
        def fit(estimates, loader):
            classes, errors = load_sizes().count, []
            for x in loader:
                (estimates.sum() / classes).backward()
                errors.append(np.abs(x).sum() / classes)
                errors.append(x.sum() / classes)
    """,
    "a list that gains one item an epoch is a note": """
        def train(model, loader, epochs):
            per_step, per_epoch = [], []
            for _ in range(epochs):
                for x in loader:
                    out = model(x)
                    out.sum().backward()
                    per_step.append(out)  # MEM102 error
                per_epoch.append(out)  # MEM102 note
    """,
    "a row of a kept output is trained on": """
        def train(net, loader, rows):
            kept = []
            for x in loader:
                kept.append(x.detach())
                kept.append(net(x.cuda()))
                kept[0][rows].sum().backward()
                net(x).sum().backward()
    """,
    "a flag of the object picks the arm without grad": """
        class Text(nn.Module):
            def __init__(self, tunes=False):
                self.body, self.tunes = nn.GRU(4, 4), tunes
            def forward(self, x):
                if self.tunes:
                    return self.body(x)[0]
                else:
                    with torch.no_grad():
                        return self.body(x)[0]
        def evaluate(loader):
            text = Text().eval()
            for x in loader:
                print(text(x).argmax(1))
    """,
    "a tensor that retains its gradient needs a graph": """
        def evaluate(model, loader):
            model.eval()
            for x in loader:
                (model(x.cuda()) * 2).retain_grad()
    """,
    "a head that a setting picks may take a gradient": """
        class Margin(nn.Module):
            def forward(self, features):
                return torch.autograd.grad(features.norm(), features)
        class Plain(nn.Module):
            def forward(self, features):
                return features
        def evaluate(model, loader, args):
            head = Margin() if args.margin else Plain()
            model.eval()
            for x in loader:
                print(head(model(x.cuda())))
    """,
    "a window that only training backpropagates": """
        def unroll(net, loader, learns):
            window = 0
            for step, x in enumerate(loader):
                loss = net(x).sum()
                window = window + loss
                loss.backward(retain_graph=learns)
                if step % 20 == 0:
                    if learns:
                        window.backward()
                    window = 0
        unroll(nn.Linear(4, 1), DataLoader([]), False)
    """,
    "a list that some steps empty is a note": """
        def train(model, loader):
            pair = []
            for step, x in enumerate(loader):
                out = model(x.cuda())
                pair.append(out)  # MEM102 note
                out.sum().backward()
                if step % 2:
                    pair = []
    """,
    "a module of constants and helper methods has no weights": """
        class Blur(nn.Module):
            def __init__(self, size):
                self.size = _pair(size)
            def padding(self):
                return self.size * 2
            def forward(self, x):
                return F.pad(x, self.padding())
        class Patcher(nn.Module):
            def __init__(self):
                self.blur = Blur(3)
            def forward(self, x):
                return self.blur(x)
        def evaluate(loader):
            patcher = Patcher()
            for x in loader:
                print(patcher(x.cuda()).argmax(1))
    """,
    "retain_graph in one arm only is a choice": """
        def attack(model, optimizer, x, given):
            for _ in range(100):
                loss = model(x).sum()
                if given is None:
                    loss.backward()
                else:
                    loss.backward(retain_graph=True)
                optimizer.step()
    """,
    "the losses of agents may share a graph": """
        def update(self, policies):
            for agent in self.names:
                policies[agent].loss(normalize=True).backward(retain_graph=True)
    """,
    "a rollout is trained on later": """
        def learn(agent, loader):
            policy, memory = nn.Linear(4, 2), [Step() for _ in range(8)]
            for at, state in enumerate(loader):
                memory[at].value = policy(state.cuda())
                agent.remember(memory)
            agent.loss(normalize=True).backward()
    """,
    "a cascade needs its earlier models": """
        def cascade(loader, rounds):
            stages = []
            for _ in range(rounds):
                loader = harder_examples(loader, stages)
                net = nn.Linear(4, 2).cuda()
                for x, y in loader:
                    F.cross_entropy(net(x), y).backward()
                stages.append(net)
    """,
    "a second forward of the model that was just trained": """
        def train(loader):
            maker, critic = nn.Conv2d(3, 3, 1), nn.Conv2d(3, 1, 1)
            for x in loader:
                critic(maker(x)).mean().backward()
                again = maker(x).detach()
                critic(again).mean().backward()
    """,
    "a linear probe is a note": """
        class Probe(nn.Module):
            def __init__(self):
                self.layer = nn.Linear(4, 2)
            def forward(self, x):
                return self.layer(x)
        def evaluate(loader):
            probe = Probe().eval()
            for x in loader:
                print(probe(x).argmax(1))  # MEM201 note
    """,
    "another library's object may turn grad off itself": """
        from speechkit import Recognizer
        class Scorer:
            def __init__(self):
                self.asr_model = Recognizer()
            def evaluate(self, loader):
                for wave in loader:
                    print(self.asr_model(wave.cuda()))
    """,
    "a method with a training flag leaves the mode to its caller": """
        class Effect(nn.Module):
            def __init__(self):
                self.net = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 1))
            def predict(self, x, training=False):
                if not training:
                    self.eval()
                return self.net(x)
        def evaluate(loader):
            effect = Effect()
            for x in loader:
                print(effect.predict(x).argmax(1))  # MEM201
    """,
    "volatile input that meets no weights": """
        from torch.autograd import Variable
        def similarity(a, b):
            return nn.Softmax(1)(never_defined(a @ b.t()))
        def compare(images, captions):
            for at in range(0, len(images), 8):
                part = Variable(torch.from_numpy(images[at : at + 8]), volatile=True)  # MEM203
                print(similarity(part, captions).data.cpu().numpy())
    """,
    "a loop over discriminators has few passes": """
        def train(self, batches):
            critics = [nn.Conv2d(3, 1, size) for size in self.sizes]
            optimizers = [torch.optim.Adam(each.parameters()) for each in critics]
            while self.going:
                images, total = batches.next(), 0
                for i in range(len(critics)):
                    critics[i].zero_grad()
                    loss = F.softplus(critics[i](images[i:])).mean()
                    loss.backward()
                    optimizers[i].step()
                    total += loss
    """,
    "two passes add two nodes": """
        session, batch = tf.Session(), tf.zeros(3)
        for _ in range(2):
            print(session.run(tf.shape(batch)))
    """,
    "a table of embeddings saves only indices": """
        def evaluate(model, loader):
            model.eval()
            for fields in loader:
                for name in model.names:
                    print(model.embedding_dict[name](fields[name].cuda()).sum().item())
    """,
    "a call that is switched off stands in a function that the script runs without grad": """
        def refine(model, crops):
            model.eval()
            for crop in crops:
                print(model(crop.cuda()).argmax(1))
        def detect(model, crops):
            refines = False
            if refines:
                refine(model, crops)
        with torch.no_grad():
            detect(torch.load("model.pt"), [])
    """,
    "an unused head of a method whose features are trained": """
        class Net(nn.Module):
            def __init__(self):
                self.body, self.head = nn.Linear(4, 4), nn.Linear(4, 2)
            def run(self, x):
                features = self.body(x)
                return self.head(features), features
        def train(loader):
            net = Net()
            for views in loader:
                kept = []
                for view in views:
                    _, features = net.run(view)
                    kept.append(features)
                torch.stack(kept).var().backward()
    """,
    "a forward that hooks a tensor raises without grad": """
        class Watched(nn.Module):
            def __init__(self):
                self.layer = nn.Linear(4, 4)
            def forward(self, x):
                x = self.layer(x)
                x.register_hook(print)
                return x
        def evaluate(loader):
            net = Watched().eval()
            for x in loader:
                print(net(x).argmax(1))
    """,
    "a count without batches may be the time steps of one sequence": """
        def evaluate(model, series, steps):
            model.eval()
            track = torch.empty(4, steps)
            for t in range(steps):
                track[:, t] = model(series[:, t])  # MEM102 note # MEM201 warning
            print(track.mean().item())
    """,
    "a total over the tasks of one batch": """
        def evaluate(model, loader):
            model.eval()
            for inputs, targets in loader:
                total = 0
                for x, y in zip(inputs.cuda(), targets.cuda()):
                    total += F.cross_entropy(model(x), y)  # MEM201
                print(total.item())
    """,
    "a sample that follows another tensor stays on the host": """
        class Clips(Dataset):
            def __getitem__(self, index):
                labels = torch.from_numpy(self.rows[index])
                marks = torch.tensor(-1, device=labels.device), torch.ones(2).to(labels.device)
                return marks, labels.to(self.device)  # MEM307
        loader = DataLoader(Clips(), num_workers=2)
    """,
    "a chain of settings takes one of its arms": """
        def fit(net, loader, held_out, args):
            for x, y in loader:
                out = net(x)
                F.l1_loss(out, y).backward()
            total = 0
            for x, y in held_out:
                with torch.no_grad():
                    if args.kind == "plain":
                        out = net(x)
                    elif args.kind == "paired":
                        out = net(x)[0]
                    else:
                        NotImplementedError()
                total += F.l1_loss(out, y)
                net(x).sum().backward()
    """,
    "a setting that is tested twice picks the same arm": """
        def fit(net, loader, args):
            for x, y in loader:
                out = net(x)
                F.l1_loss(out, y).backward()
                if args.probes == 1:
                    out = x * 2
                if (args.probes == 1):
                    SEEN.append(out)
                if args.other == 1:
                    ALSO.append(out)  # MEM102
        SEEN, ALSO = [], []
    """,
    "a setting that changes between two tests may pick another arm": """
        def fit(net, loader, quiet):
            seen = []
            for x, y in loader:
                out = net(x)
                F.l1_loss(out, y).backward()
                if quiet:
                    out = x
                quiet = not quiet
                if quiet:
                    seen.append(out)  # MEM102
    """,
    "a transform between a model and its loss has no weights": """
        def fit(net, loader, held_out, to_mel_transform):
            for x, y in loader:
                F.l1_loss(to_mel_transform(net(x)), y).backward()
            for x, y in held_out:
                with torch.no_grad():
                    wave = net(x)
                print(to_mel_transform(wave).mean().item())
    """,
    "weights that are made fixed record nothing": """
        class Hebbian(nn.Module):
            def __init__(self):
                self.weights = nn.Parameter(torch.Tensor(4, 4), requires_grad=False)
            def forward(self, x):
                return x @ self.weights
        def evaluate(loader):
            layers = nn.ModuleList([Hebbian() for _ in range(3)])
            for x in loader:
                for layer in layers:
                    x = layer(x)
                print(x.argmax(1))
    """,
    "what is kept just before a break is kept once": """
        def fit(net, loader):
            last = []
            for step, (x, y) in enumerate(loader):
                out = net(x)
                F.l1_loss(out, y).backward()
                if step > 100:
                    last.append(out)
                    plt.figure()
                    break
    """,
    "a helper that closes all figures may run between epochs": """
        def epoch(net, loader):
            for x, y in loader:
                F.l1_loss(net(x), y).backward()
                plt.figure()
        def tidy_up():
            plt.close("all")
    """,
    "a decoder's state keeps the graph, whatever else is kept": """
        def predict(state, token):
            rnn, head, best = nn.GRU(4, 4).eval(), nn.Linear(4, 4), []
            while True:
                out, state = rnn(token, state)  # MEM201
                scores, token = head(out).max(-1)
                best.extend(scores)
                if token == 0:
                    break
            print(max(best))
    """,
    "what NumPy accepts has no graph": """
        def evaluate(model, loader, table):
            model.eval()
            rows = np.zeros((100, 8))
            for at, x in enumerate(loader):
                rows[at : at + 4] = model(x.cuda()).cpu()
            for x in loader:
                print(np.asarray(model(x.cuda()).cpu()))
    """,
    "a large bounded cache of tensors is a note": """
        @functools.lru_cache(maxsize=10_000)  # MEM405 note
        def neighbours(node: int, edges: torch.Tensor):
            return edges[:, edges[0] == node]
    """,
    "a list over items that may be few is a note": """
        def update(net, optimizer, domains):
            few, many = [], []
            for x in domains:
                out = net(x)
                out.sum().backward()
                few.append(out)  # MEM102 note
            for x in domains:
                out = net(x.cuda())
                out.sum().backward()
                many.append(out)  # MEM102 error
    """,
    "volatile constants and targets turn nothing off": """
        from torch.autograd import Variable
        class Detector(nn.Module):
            def __init__(self):
                self.priors = Variable(torch.ones(4), volatile=True)  # MEM203
        def train(net, loader):
            criterion = nn.MSELoss()
            for x, y in loader:
                target = Variable(y, volatile=True)  # MEM203
                criterion(net(x), target).backward()
        def train_detector(net, loader, matcher):
            for x, boxes in loader:
                boxes = [Variable(each, volatile=True) for each in boxes]  # MEM203
                F.mse_loss(net(x), matcher.match(boxes)).backward()
        def error(guess, truth):
            return nn.MSELoss()(Variable(guess, volatile=True), truth).item()  # MEM203
    """,
    "a NumPy factor keeps the graph": """
        import numpy as np
        def train(model, critic, loader):
            critic.eval()
            for x in loader:
                share = np.array(0.3)
                (F.mse_loss(model(x), x) + share * critic(x)).backward()
    """,
    "an output that becomes a layer's weight is trained through it": """
        def train(layers, tasks):
            hyper, net, total = nn.Linear(1, 16), nn.Sequential(*layers), 0
            for task in tasks:
                net[0].weight = hyper(task.code).view(8, 2)
                total = total + net(task.x).sum()
            total.backward()
    """,
    "a model's method that returns a graph decides nothing": """
        class Speaker(nn.Module):
            def __init__(self):
                self.frame, self.gate = nn.Linear(4, 4), nn.Linear(4, 1)
            def infer(self, x):
                if self.gate(x).item() > 0:
                    return x
                return self.frame(x)
    """,
    "a helper that other code may train through is left as it is": """
        class Policy:
            def __init__(self):
                self.net = nn.Linear(4, 4)
            def predict_next(self, x):
                return self.net(x)
            def evaluate(self, loader):
                for x in loader:
                    print(self.predict_next(x).argmax(1))  # MEM201
        def objective(policy, x):
            return policy.step_ahead(x, using=Policy.predict_next)
    """,
    "a hook that runs once collects once": """
        model, seen = nn.Linear(8, 8), []
        model.register_forward_hook(lambda module, args, out: seen.append(out))
        model(torch.load("image.pt")).max().backward()
    """,
    "a single process has no other ranks": """
        def resume(net, optimizer, path):
            torch.distributed.init_process_group("nccl", rank=0, world_size=1)
            saved = torch.load(path)  # MEM403 note
            optimizer.load_state_dict(saved["optimizer"])
    """,
    "a model's front end may have no weights": """
        def evaluate(model, loader):
            model.eval()
            for x in loader:
                print(model.filters[0](x).argmax(1))
    """,
    "a few named settings make few Keras models": """
        import keras
        rates = (2.0, 5.0, 10.0, 20.0, 50.0)
        for rate in rates:
            keras.Sequential([keras.layers.Dense(4)]).fit(x, y)
    """,
    "a loader that is handed in or looked up can be cycled": """
        from itertools import cycle
        def train(source, target_loader, data, colors):
            print(cycle(target_loader))  # MEM306
            print(cycle(data["loader"]))  # MEM306
            print(cycle(colors))
    """,
    "the minimum of two outputs has the graphs of both": """
        def evaluate(critic, loader):
            critic.eval()
            total = 0
            for x in loader:
                one, other = critic(x)  # MEM201
                total += torch.min(one, other).mean()  # MEM101
    """,
    "a model that a base class leaves empty is filled by a subclass": """
        class Base:
            def __init__(self):
                self.policy = None
            def test(self, loader):
                self.policy.eval()
                for x, y in loader:
                    print(F.mse_loss(self.policy(x), y).item())  # MEM201
    """,
    "what an optimizer loads is a checkpoint": """
        def resume(net, path):
            optimizer = torch.optim.Adam(net.parameters())
            optimizer.load_state_dict(torch.load(path)["generator"])  # MEM403
    """,
    "figures pile up in evaluation too": """
        import matplotlib.pyplot as plt
        def test(model, data):
            model.eval()
            for number, x in enumerate(DataLoader(data)):
                with torch.no_grad():
                    y = model(x).numpy()
                plt.figure()  # MEM408
                plt.savefig(f"{number}.png")
    """,
    "a method that is looked up by name may run under a hook": """
        import lightning as L
        class Tagger(L.LightningModule):
            def __init__(self, kind):
                self.net, self.check = nn.Linear(4, 4), getattr(self, "validate_" + kind)
            def validation_step(self, batch, index):
                self.check(batch)
            def validate_spans(self, batch):
                self.log("right", self.net(batch).argmax(1).sum().item())
    """,
    "a model that is told of inference may turn grad off": """
        def evaluate(net, loader):
            net.eval()
            for x in loader:
                print(net(x, is_inference=True).argmax(1))
    """,
    "one of several backbones may be a frozen one": """
        class Fixed(nn.Module):
            def __init__(self):
                self.conv = nn.Conv2d(3, 3, 3).requires_grad_(False)
            def forward(self, x):
                return self.conv(x)
        class Free(nn.Module):
            def __init__(self):
                self.conv = nn.Conv2d(3, 3, 3)
            def forward(self, x):
                return self.conv(x)
        class Distance(nn.Module):
            def __init__(self, kind):
                self.net = Fixed() if kind.is_fixed else Free()
            def forward(self, x):
                return self.net.forward(x).mean()
        def evaluate(kind, loader):
            distance = Distance(kind).eval()
            for x in loader:
                print(distance(x).item())
    """,
    "a list over the agents that are trained is bounded": """
        def update(agents, names, buffer):
            losses = []
            for name in names:
                loss = agents[name].critic(buffer.sample()).mean()
                loss.backward()
                agents[name].optimizer.step()
                losses.append(loss)
            print(losses)
    """,
    "the samples of one estimate are its result": """
        class Flow(nn.Module):
            def __init__(self):
                self.net = nn.Linear(4, 4)
            def evaluate(self, x, samples):
                terms = []
                for noise in x.prior.sample((samples,)):
                    terms.append(self.net(noise))  # MEM201
                return torch.stack(terms).mean(0)
        print(Flow().eval().evaluate(torch.load("x.pt"), 10))
    """,
    "a few layers that are stacked in a loop are no steps": """
        conv, image = nn.Conv2d(1, 1, 3), torch.zeros(1, 1, 9, 9, requires_grad=True)
        for _ in range(4):
            image = conv(image)
            image.sum().backward(retain_graph=True)
    """,
    "the cost follows the flag that the total stands under": """
        def train(model, loader, penalize):
            sometimes = 0
            for x in loader:
                loss = model(x).sum()
                if penalize:
                    sometimes += loss  # MEM101 error
                if penalize:
                    loss.backward(retain_graph=True)
                else:
                    loss.backward()
    """,
    "a ring of slots that are emptied is bounded": """
        class Pool(nn.Module):
            def __init__(self):
                self.weight, self.slots, self.at = nn.Parameter(torch.ones(4)), [None] * 2, 0
            def forward(self, x):
                self.at = (self.at + 1) % 2
                self.slots[self.at] = x
                return x * self.weight
            def flush(self, at):
                self.slots[at] = None
    """,
    "a state that is replaced unless it is None is not carried": """
        class Net(nn.Module):
            def __init__(self):
                self.rnn = nn.GRU(4, 4)
            def forward(self, x, state):
                state = torch.rand(1, 4) if state is not None else state
                return self.rnn(x, state)
        def by_expression(loader):
            net, state = Net(), None
            for x in loader:
                out, state = net(x, state)
                out.sum().backward()
        def by_statement(loader):
            rnn, state = nn.GRU(4, 4), None
            for x in loader:
                if state is not None:
                    state = torch.zeros(1, 4)
                out, state = rnn(x, state)
                out.sum().backward()
    """,
    "a function of the project is no model, whatever its name": """
        class Helper:
            def model_distance(self, a, b):
                return math.sqrt(a.count - b.count)
        def train(helper, model, start, loader):
            distances = []
            for x in loader:
                model(x).sum().backward()
                distances.append(helper.model_distance(model, start))
    """,
    "callers are followed through names with underscores around them": """
        class Runner:
            def __run_batch__(self, x):
                self.net.eval()
                return self.net(x).argmax(1).tolist()
            def __test_pass__(self):
                for x in self.loader:
                    print(self.__run_batch__(x))
            def main(self):
                with torch.no_grad():
                    self.__test_pass__()
    """,
    "a variant of forward leaves the grad mode to its caller": """
        class Dialogue(nn.Module):
            def __init__(self):
                self.context, self.speaker = nn.Linear(4, 4), nn.GRU(4, 4)
                self.speaker.eval()
            def forward_validation(self, turns, context):
                size, outs = self.context(context).size(0), []
                for turn in turns:
                    outs.append(self.speaker(turn))
                return outs, size
    """,
    "an optimized offset holds no activations": """
        def optimize(model, start):
            offset = torch.zeros(8, requires_grad=True)
            for _ in range(20):
                model(start + offset).sum().backward()
            return start + offset.to(start.device)
        def edit(model, requests):
            found = []
            for request in requests:
                found.append(optimize(model, request.start))
            print(torch.stack(found))
    """,
    "a state that begins with each dialogue is bounded by it": """
        def train(model, dialogues):
            for turns in dialogues:
                state = None
                for number, turn in enumerate(turns):
                    loss, state = model(turn, state)
                    loss.backward(retain_graph=number < len(turns) - 1)
    """,
    "a loop that calls only a cell goes over one sequence": """
        cell, state, outs = nn.GRUCell(4, 4), torch.zeros(3, 4), []
        for step in torch.load("sequence.pt"):
            state = cell(step, state)  # MEM201
            outs.append(state)
    """,
    "a mean loss is a scalar, whatever it is divided by": """
        def train(model, loader, settings):
            means = []
            for epoch in range(9):
                total = 0
                for x in loader:
                    loss = model(x).sum()
                    loss.backward()
                    total += loss  # MEM101 warning
                    means.append(total / torch.load(settings).count)  # MEM102 warning
    """,
    "volatile on what the whole training step takes was never relied on": """
        from torch.autograd import Variable
        def train(model, loader):
            for x, y in loader:
                task = Variable(torch.tensor([1]), volatile=True)  # MEM203
                F.cross_entropy(model(task, x), y).backward()
        def wrap(x, is_fixed):
            return Variable(x, volatile=is_fixed)  # MEM203 # MEM204
        def learn(critic, target, now, later):
            goal = target(wrap(later, True))
            F.mse_loss(critic(wrap(now, False)), goal).backward()
    """,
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
    "unwrapping a nested list ends": """
        def train(model, loader):
            for x in loader:
                while isinstance(x, list):
                    x = x[0]
                model(x).sum().backward(retain_graph=True)  # MEM104
    """,
    "a keyword may touch its bracket": """
        def evaluate(model, loader, quiet):
            assert(quiet if loader else "not(a)")
            model.eval()
            for x in(loader if quiet else loader)or():
                print(model(x).argmax())  # MEM201
    """,
    "what becomes an array without detach had no graph": """
        def evaluate(model, loader):
            model.eval()
            return [model(x).cpu().numpy() for x in loader]
        def test(model, loader):
            model.eval()
            return [model(x).detach().cpu().numpy() for x in loader]  # MEM201
    """,
    "a model may have a switch of its own": """
        def evaluate(model, loader):
            model.eval()
            model.no_grad = True
            for x in loader:
                print(model(x).argmax())
    """,
    "grad that is asked for is wanted": """
        def adapt(model, stepper, loader):
            model.eval()
            with torch.enable_grad():
                for x, y in loader:
                    stepper.step(F.mse_loss(model(x), y))
    """,
    "presets, augmentations and lookups record nothing of note": """
        class RandomTransform(nn.Module):
            def forward(self, x):
                for each in self.children():
                    x = each(x)
                return x
        def evaluate(loader):
            preset = torchvision.models.ResNet50_Weights.DEFAULT.transforms()
            jitter, table = RandomTransform(), nn.Embedding(9, 4)
            for x in loader:
                print(preset(x).max(), jitter(x).max(), table(x).max())
    """,
    "the data of a packed sequence keeps its graph": """
        def train(loader):
            rnn, head = nn.GRU(4, 4), nn.Linear(4, 4)
            for x, lengths in loader:
                packed, _ = rnn(nn.utils.rnn.pack_padded_sequence(x, lengths))
                head(packed.data).sum().backward()
            for x in loader:
                padded, _ = rnn(x)  # MEM201
                head(padded.data).sum().backward()
    """,
    "a list over agents or views belongs to one step": """
        class Agent:
            def __init__(self):
                self.policy = nn.Linear(4, 4)
        def evaluate(views, count):
            agents = [Agent() for _ in range(count)]
            print([agent.policy(view) for agent, view in zip(agents, views)])  # MEM201
        def test(views):
            encoder, head = nn.Linear(4, 4), nn.Linear(4, 4)
            codes = [encoder(view) for view in views]  # MEM201
            print(head(torch.stack(codes)).argmax())  # MEM201
        def predict(loader):
            encoder, head = nn.Linear(4, 4), nn.Linear(4, 4)
            codes = [encoder(x) for x in DataLoader(loader)]  # MEM102 # MEM201
            print(head(torch.cat(codes)).argmax())  # MEM201
    """,
    "the scores of one decoding are its result": """
        def decode(cell, token, state, length):
            scores = []
            for _ in range(length):
                state = cell(token, state)
                scores.append(state)
            return torch.cat(scores)
        def evaluate(token, length):
            print(decode(nn.GRUCell(4, 4).eval(), token, None, length).argmax())  # MEM201
    """,
    "a holder that is detached in place starts afresh": """
        def train(model, loader, history):
            for x, ids in loader:
                out = model(x)
                history[ids, :] = out
                out.sum().backward()
                history.detach_()
    """,
    "a guard rules a tensor out": """
        def epoch(model, loader):
            total = 0.0
            for x in loader:
                loss = model(x).sum()
                if loss.isnan():
                    return loss
                loss.backward()
                total += loss.item()
            return total
        def fit(model, loader, epochs):
            history = []
            for _ in range(epochs):
                result = epoch(model, loader)
                if torch.is_tensor(result):
                    break
                history.append(result)
    """,
    "state in a module that shows no sign of training is a note": """
        class Neuron(nn.Module):
            def __init__(self):
                self.charge = 0
            def forward(self, x):
                self.charge = self.charge + x  # MEM103 note
                return self.charge
    """,
    "a submodule that turns grad off passes no graph on": """
        class Rule(nn.Module):
            def forward(self, x, state):
                with torch.no_grad():
                    return x + state
        class Net(nn.Module):
            def __init__(self):
                self.layer, self.rule, self.state = nn.Linear(4, 4), Rule(), None
            def forward(self, x):
                self.state = self.rule(self.layer(x), self.state)
                return self.state
    """,
    "a helper that trains is not the place for no_grad": """
        def probe(support, query):
            head = nn.Linear(4, 2)
            for x in support:
                head(x).sum().backward()
            return head(query)  # MEM201
        def evaluate(support, query):
            print(probe(support, query).argmax())
    """,
    "a few literal rows are no data set": """
        class Rows(Dataset):
            def __init__(self, rows):
                self.rows = torch.tensor(rows).cuda()
            def __getitem__(self, i):
                return self.rows[i]
        loader = DataLoader(Rows([[1, 2], [3, 4]]))
    """,
    "one image is no split": """
        images, model = torchvision.datasets.MNIST("."), nn.Linear(4, 4).cuda()
        for x in DataLoader(images):
            model(x.cuda()).sum().backward()
        with torch.no_grad():
            model(images.data[700].cuda())
            model(images.data.cuda())  # MEM302
    """,
    "a figure that is made on first use is made once": """
        def train(model, loader):
            axes = {}
            for x in loader:
                model(x).sum().backward()
                if "loss" not in axes:
                    axes["loss"] = plt.subplots()
                plt.figure()  # MEM408
    """,
    "a few Keras models are bounded": """
        def compare(x, y, trials):
            for depth in range(5):
                keras.Sequential([keras.layers.Dense(depth)]).fit(x, y)
            for depth in range(trials):
                keras.Sequential([keras.layers.Dense(depth)]).fit(x, y)  # MEM501
    """,
    "evaluation in the same epoch does not make the steps one batch": """
        def train(model, sampler, held_out, epochs, steps):
            for epoch in range(epochs):
                total = 0
                for _ in range(steps):
                    loss = model(sampler.sample()).sum()
                    loss.backward()
                    total += loss  # MEM101
                with torch.no_grad():
                    print(model(held_out[epoch : epoch + 8]))
    """,
    "class scores, `forward` and a mode string show a model": """
        def accuracy(net, loader):
            for x, y in loader:
                print(torch.max(net(x * 2).data, 1))  # MEM201
        def test(net, loader):
            for x in loader:
                print(net.forward(x.cuda()).data)  # MEM201
        def validate(net, loader):
            net.eval()
            for x in loader:
                print(net(x, mode="valid").data)  # MEM201
    """,
}
EVALUATE = "def evaluate(model, loader):\n    model.eval()\n    for x in loader:\n        print(model(x).argmax()){}\n"
PROJECTS = {
    "an object that is called may be called without grad": {
        "decoding.py": """
            class Summarizer:
                def __init__(self):
                    self.net = nn.Linear(4, 4)
                def __call__(self, x):
                    self.net.eval()
                    return self.net(x).argmax(1).tolist()
        """,
        "job.py": """
            from decoding import Summarizer
            def main(texts):
                summarize = Summarizer()
                with torch.no_grad():
                    print([summarize(each) for each in texts])
        """,
    },
    "a forward that takes a gradient needs grad on": {
        "forces.py": """
            class Forces(nn.Module):
                def __init__(self):
                    self.net = nn.Linear(3, 1)
                def forward(self, x):
                    return x.jacobian(self.net(x))
        """,
        "job.py": """
            from forces import Forces
            def evaluate(loader):
                model = nn.DataParallel(Forces()).eval()
                for x in loader:
                    print(model(x).argmax(1))
        """,
    },
    "a function that a package exports hides the module of the same name": {
        "fitting/__init__.py": "from .step import other, step",
        "fitting/step.py": """
            def other(): ...
            def step(model, x):
                loss = model(x).sum()
                loss.backward()
                return loss
        """,
        "job.py": """
            from fitting import step
            def train(model, loader):
                total = 0
                for x in loader:
                    total += step(model, x)  # MEM101
        """,
    },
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
    "a script imports from its own folder first": {
        "ranker/__init__.py": "",
        "ranker/ranker.py": """
            def losses(out):
                fit = out.mean()
                return fit + out.norm(), fit
        """,
        "ranker/main.py": """
            from ranker import losses
            if __name__ == "__main__":
                model, total = nn.Linear(4, 4), 0
                for x in DataLoader(rows):
                    loss, fit = losses(model(x))
                    loss.backward()
                    total += fit  # MEM101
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


def test_a_caller_that_does_not_parse_may_turn_grad_off(project):
    caller = "from lib import evaluate\nwith torch.{}():\n    evaluate(a, b)\nprint 'done'\n"
    for manager, codes in (("no_grad", []), ("autocast", ["MEM201"])):
        write(project, {"lib.py": "import torch\n" + EVALUATE.format(""), "old.py": caller.format(manager)})
        assert [each.code for each in memlint.check(project / "lib.py", isolated=True).findings] == codes


def test_a_star_import_can_bring_torch():
    source = "from fastai.vision.all import *\nnet = nn.Linear(4, 4)\nout = [net(x) for x in DataLoader(rows)]\n"
    assert {each.code for each in memlint.check_source(source + "torch.cat(out)").findings} == {"MEM102", "MEM201"}


@pytest.mark.parametrize(
    "call", ["tool.fit(x)", "tool.perturb(x)", "tool(x, y)", "tool.run(model, x)", "sharpen(x) if 0 else x"]
)
def test_the_fix_leaves_grad_on_for_a_call_that_may_need_it(call):
    source = f"""import torch
def sharpen(x):
    x.sum().backward()
def evaluate(model, loader, tool):
    model.eval()
    for x, y in loader:
        print(model(x).argmax(1))
        print(model({call}).argmax(1))
"""
    (finding,) = memlint.check_source(source).findings
    assert {edit.line for edit in finding.fix.edits} == {7}


def test_no_fix_turns_grad_off_in_a_function_that_also_trains():
    source = """import torch
def run(model, loader, training):
    model.train(training)
    for x, y in loader:
        finish(model(x).argmax(1))
def evaluate(model, loader):
    run(model, loader, False)
"""
    (finding,) = memlint.check_source(source).findings
    assert (finding.code, finding.fix) == ("MEM201", None)


def test_a_checkpoint_whose_tensor_is_adopted_is_not_mapped_to_the_cpu():
    source = """import torch
def resume(model, path):
    optimizer = torch.optim.Adam(model.parameters())
    saved = torch.load(path)
    optimizer.load_state_dict(saved["optimizer"])
    model.alpha.data = saved["alpha"].data
"""
    (adopted,) = memlint.check_source(source).findings
    (copied,) = memlint.check_source(source.replace('["alpha"].data', '["alpha"].cuda()')).findings
    assert (adopted.code, adopted.fix) == ("MEM403", None)
    assert copied.fix


@pytest.mark.parametrize(
    ("use", "suffix"), [("print(pooled)", ".detach().cpu()"), ("self.prior = pooled", ".detach()")]
)
def test_an_output_that_is_kept_on_an_object_stays_on_its_device(use, suffix):
    source = f"""import torch
def train(self, model, loader):
    kept = []
    for x, y in loader:
        out = model(x.cuda())
        torch.nn.functional.mse_loss(out, y).backward()
        kept.append(out)
    pooled = torch.stack(kept).mean(0)
    {use}
"""
    (finding,) = memlint.check_source(source).findings
    assert [edit.text for edit in finding.fix.edits] == [suffix]
