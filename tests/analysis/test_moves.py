import spanlab
from spanlab.analysis.moves import Moves
from spanlab.model import Score


def test_items_move_by_their_means_and_show_their_lowest_repeat():
    values = {
        "old": {"same": [1, 0], "up": [0, 0, 0], "down": [1, 1], "dips": [1, 1], "gone": [1], "broken": [1]},
        "new": {"same": [0, 1], "up": [1, 0.5, 0.75], "down": [0, 0], "dips": [1, 0.5], "added": [0], "broken": [None]},
    }
    with spanlab.open_store() as store:
        store.save_scores(
            Score("right", value, run_id=run, case=case, repeat=repeat)
            for run, cases in values.items()
            for case, repeats in cases.items()
            for repeat, value in enumerate(repeats)
        )
        moves = Moves(store, "old", "new")
        found = [(one.after.case, one.old, one.new, one.after.value) for one in moves.page(2, 0) + moves.page(2, 2)]
    assert (len(moves), found) == (3, [("down", 1, 0, 0), ("dips", 1, 0.75, 0.5), ("up", 0, 0.75, 0.5)])
