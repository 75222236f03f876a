"""What the code does to tensors: project index, abstract interpreter, and the facts that rules ask for."""
