import random
from collections import namedtuple

Transition = namedtuple("Transition", "code action reward done")


class Ring:
    def __init__(self, capacity):
        self.capacity, self.slots, self.cursor = capacity, [], 0

    def push(self, *fields):
        if len(self.slots) < self.capacity:
            self.slots.append(None)
        self.slots[self.cursor] = Transition(*fields)  # allow: stored-graph
        self.cursor = (self.cursor + 1) % self.capacity

    def sample(self, n):
        return random.sample(self.slots, n)
