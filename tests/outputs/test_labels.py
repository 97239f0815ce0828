from itertools import permutations

from cachewatch.outputs.labels import LabelBudget, tag_labels


def test_keys_that_collide_get_the_same_labels_in_any_order():
    expected = {"a_b": "tag_a_b", "a_b_2": "tag_a_b_2", "a-b": "tag_a_b_3", "a.b": "tag_a_b_4"}
    assert all(tag_labels(keys) == expected for keys in permutations(expected))


def test_a_number_never_takes_the_label_of_another_key():
    assert tag_labels(["a-b", "a.b", "a.b.2"]) == {"a-b": "tag_a_b", "a.b": "tag_a_b_3", "a.b.2": "tag_a_b_2"}


def test_a_key_that_is_listed_twice_is_one_label():
    assert LabelBudget(1, ["team", "team"]).scope_labels == ("app", "model", "tag_team")


def test_past_the_limit_of_combinations_known_and_untagged_ones_keep_their_values():
    budget = LabelBudget(2, "ab")

    def values(**tags):
        return budget.scope("shop", "claude", tags).tags

    assert [values(a=a, b=b) for a, b in ("11", "12", "21", "22")] == [("1", "1"), ("1", "2"), ("2", "1"), ("2", "2")]
    assert values(a="1") == ("other", "other")
    assert values(a="2", b="1") == ("2", "1")
    assert values() == ("none", "none")
