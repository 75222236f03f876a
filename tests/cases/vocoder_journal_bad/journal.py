class Journal:
    def __init__(self):
        self.series = {}

    def note(self, step, **values):
        for name, value in values.items():
            self.series.setdefault(name, []).append((step, value))  # allow: stored-graph

    def dump(self, path):
        with open(path, "w") as fh:
            for name, points in self.series.items():
                for step, value in points:
                    fh.write(f"{name},{step},{float(value)}\n")
