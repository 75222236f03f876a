def Variable(data):
    return (data - data.mean()) / data.std()
