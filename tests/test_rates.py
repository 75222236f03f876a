from memlint.runtime.rates import Change, rate_of


def base_of(*amounts):
    return rate_of([Change((), 1, each) for each in amounts]).base


def test_a_short_last_batch_does_not_lower_the_rate():
    assert base_of(1000, 1000, 1000, 1000, 500) == 1000


def test_batches_of_uneven_size_are_averaged():
    assert base_of(1500, 1000, 1200, 800, 500) == 1000


def test_what_a_periodic_branch_keeps_of_a_variable_counts_once_a_period():
    plain, visit, after = Change((), 0, 0), Change((25,), 0, 0, follows=False), Change((), 1, 1000)
    assert rate_of([plain] * 4 + [visit, after] * 4).per_step == 1000 / 25
