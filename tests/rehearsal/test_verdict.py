from pulumi_batchml.rehearsal.report import Outcome, Span, State
from pulumi_batchml.rehearsal.verdict import judge, merged
from tests.rehearsal.results import job, nodes


def test_nodes_count_for_the_job_that_used_them_first():
    first, second = job("first", 4), job("second", 3, turn=21, end=40)
    (pool,) = judge([first, second], nodes(3, first, second) + nodes(1, first))
    assert (first.nodes_bought, second.nodes_bought) == ({"gpu": 4}, {})
    assert second.nodes_used == {"gpu": 3}
    assert (pool.needed, pool.peak, pool.bought, pool.problem) == (4, 4, 4, None)


def test_node_that_nobody_used_is_one_too_many():
    alone = job("alone", 2)
    (pool,) = judge([alone], nodes(2, alone) + nodes(1))
    assert (pool.unused, alone.outcome) == (1, Outcome.TOO_MANY_NODES)


def test_gang_that_spreads_over_warm_nodes_has_too_many():
    alone = job("alone", 2)
    judge([alone], nodes(3, alone, is_warm=True))
    assert alone.problem == "ran on 3 nodes of pool gpu, where the checks predict 2"


def test_spare_warm_nodes_are_no_fault():
    alone = job("alone", 2)
    (pool,) = judge([alone], nodes(2, alone, is_warm=True) + nodes(2, is_warm=True))
    assert (pool.problem, alone.problem, alone.nodes_bought) == (None, None, {})


def test_nodes_that_were_bought_for_a_job_before_its_turn_are_too_many():
    def problem(queue):
        first, second = job("first", 4), job("second", 4, turn=21, end=40, queue=queue)
        return judge([first, second], nodes(4, first) + nodes(4, second))[0].problem

    assert problem("a") == "had 8 nodes at once, where the checks predict 4"
    assert problem("another") is None


def test_job_may_buy_its_own_beside_idle_nodes_that_it_cannot_use():
    first, second = job("first", 2), job("second", 2, turn=21, end=40)
    (pool,) = judge([first, second], nodes(2, first) + nodes(2, second, launched=22))
    assert (pool.needed, pool.peak, pool.problem) == (2, 4, None)


def test_only_a_lost_node_may_be_bought_again():
    def problem(is_lost):
        alone = job("alone", 1)
        (again,) = nodes(1, alone, launched=12)
        again.stays[0].start = 12
        return judge([alone], [*nodes(1, alone, until=10, is_lost=is_lost), again])[0].problem

    assert problem(is_lost=True) is None
    assert problem(is_lost=False) == "bought 2 nodes in all, where 1 would have done"


def test_of_several_jobs_the_one_that_overspent_is_blamed():
    modest, greedy = job("modest", 2), job("greedy", 1, queue="b")
    judge([modest, greedy], nodes(2, modest) + nodes(2, greedy))
    assert (modest.outcome, greedy.outcome) == (Outcome.RAN, Outcome.TOO_MANY_NODES)


def test_a_later_round_does_not_hide_an_earlier_fault():
    one, other = job("one", 1), job("other", 3)
    (pool,) = merged(judge([one], nodes(1, one) + nodes(1)) + judge([other], nodes(3, other)))
    assert (pool.bought, pool.peak, bool(pool.problem)) == (5, 3, True)


def test_borrower_and_owner_take_turns_on_the_same_nodes():
    borrower, owner = job("borrower", 3, end=10), job("owner", 2, turn=11, queue="b")
    stays = nodes(2, borrower, owner) + nodes(1, borrower, until=12)
    again = job("borrower", 3, turn=21, end=40)
    borrower.is_preemptible = True
    borrower.states[3:] = [Span(State.EVICTED, 10, 10), Span(State.QUEUED, 10, 21)]
    borrower.states += again.states[1:]
    (pool,) = judge([borrower, owner], stays + nodes(3, again, launched=22)[:1])
    assert (pool.needed, pool.bought, pool.problem, borrower.problem) == (3, 4, None, None)
