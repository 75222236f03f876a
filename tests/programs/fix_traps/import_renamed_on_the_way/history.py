NAME = "run"
losses = []
