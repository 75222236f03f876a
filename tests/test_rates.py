from memlint.runtime.rates import Change, rate_of


def base_of(*amounts):
    return rate_of([Change((), 1, each) for each in amounts]).base


def test_a_short_last_batch_does_not_lower_the_rate():
    assert base_of(1000, 1000, 1000, 1000, 500) == 1000


def test_batches_of_uneven_size_are_averaged():
    assert base_of(1500, 1000, 1200, 800, 500) == 1000
