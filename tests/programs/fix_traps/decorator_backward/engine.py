def driven_by(opt):
    def decorate(generator):
        def run(*args):
            for epoch, value in generator(*args):
                opt.zero_grad()
                value.backward()
                opt.step()
                print(epoch, f"{value:.3f}")

        return run

    return decorate
