from memlint.probe import trace as events
from memlint.runtime.rates import Change, rate_of
from memlint.runtime.stairs import unexplained_stairs
from memlint.runtime.traces import Trace


def base_of(*amounts):
    return rate_of([Change((), 1, each) for each in amounts]).base


def test_a_short_last_batch_does_not_lower_the_rate():
    assert base_of(1000, 1000, 1000, 1000, 500) == 1000


def test_batches_of_uneven_size_are_averaged():
    assert base_of(1500, 1000, 1200, 800, 500) == 1000


def test_what_a_periodic_branch_keeps_of_a_variable_counts_once_a_period():
    plain, visit, after = Change((), 0, 0), Change((25,), 0, 0, follows=False), Change((), 1, 1000)
    assert rate_of([plain] * 4 + [visit, after] * 4).per_step == 1000 / 25


def test_memory_that_rises_in_stairs_at_no_known_rate_is_not_called_clean():
    def gaps(steps_that_keep):
        trace = Trace()
        for event in (events.Site(0, ("job.py", 7), None, "empty"), events.LoopBegan(1, 0, ("job.py", 3))):
            trace.take(event)
        for index in range(12):
            if index in steps_that_keep:
                trace.take(events.Allocated(index, 0, 2**20, 0, "other"))
            trace.take(events.Stepped(1, index, True, (), False, None, ()))
        trace.take(events.Skipped(1, 10_000))
        return [each.text for each in unexplained_stairs(trace, [])]

    assert gaps({0, 1}) == []
    assert "job.py:7 makes was kept 4 times" in gaps({1, 4, 5, 9})[0]


def test_what_is_put_back_after_each_validation_is_no_growth():
    signs = [((), 1), ((), 0), ((), 0), ((0,), 0), ((0,), -1), ((), 1), ((2000,), -1), ((), 1)]
    changes = [Change(periods, sign, sign * 2**20, follows=sign >= 0) for periods, sign in signs]
    assert rate_of(changes).over(300_000) == 0


def test_what_a_rare_branch_keeps_is_not_laid_to_a_frequent_one_that_coincides():
    plain, logged, both = Change((), 0, 0), Change((10,), 0, 0, False), Change((10, 100), 1, 1000, False)
    assert rate_of([plain] * 4 + [logged, plain] * 2 + [both, plain] * 3).per_step == 1000 / 100
