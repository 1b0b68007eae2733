"""The candidates are trained in vocabularies near the one that can pass."""

import pytest

from tokmend.model.data.vocabularies import Size
from tokmend.model.search.reach import probe_of, trained, within_reach


def sizes_up_to(most):
    return [Size(frozenset(), saving) for n in range(60) if (saving := 0.05 * 1.06**n) <= most]


@pytest.mark.parametrize(("most", "is_probed"), [(0.05, False), (0.33, False), (0.75, True)])
def test_only_a_range_that_training_would_mostly_miss_is_probed(most, is_probed):
    assert (probe_of(sizes_up_to(most)) is not None) == is_probed


def test_a_range_is_probed_where_its_first_tokens_save_so_much_that_small_sizes_are_few():
    sizes = [size for at, size in enumerate(sizes_up_to(0.57)) if at > 20 or at % 4 == 0]
    assert 0.15 < probe_of(sizes).saving < 0.19


@pytest.mark.parametrize("harm", [2, 4, 6])
def test_training_surrounds_what_would_pass_at_half_of_the_probes_harm(harm):
    sizes = sizes_up_to(0.75)
    probe = probe_of(sizes)
    savings = [size.saving for size in trained(within_reach(sizes, probe, harm))]
    assert min(savings) <= 2 * probe.saving / harm <= max(savings)


@pytest.mark.parametrize("harm", [-1, 0, 1])
def test_a_probe_that_passes_leaves_every_size(harm):
    sizes = sizes_up_to(0.75)
    assert within_reach(sizes, probe_of(sizes), harm) == sizes


def test_the_smallest_size_is_trained_however_badly_the_probe_does():
    sizes = sizes_up_to(0.75)
    assert trained(within_reach(sizes, probe_of(sizes), 1e6))[0] == sizes[0]
