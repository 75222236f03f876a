def drain(**meters):
    """Read each meter and make it ready for the next round."""
    values = {}
    for name, meter in meters.items():
        values[name] = meter.compute().item()
        meter.reset()
    return values
