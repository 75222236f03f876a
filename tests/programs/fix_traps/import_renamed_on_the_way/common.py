from history import NAME, losses as curve
