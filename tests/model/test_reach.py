"""The candidates are trained in vocabularies near the one that can pass."""

import pytest

from tokmend.model.data.vocabularies import Size
from tokmend.model.search.reach import lora_pays, probe_of, trained, within_reach


def sizes_up_to(most):
    return [Size(frozenset(), saving) for n in range(60) if (saving := 0.05 * 1.06**n) <= most]


@pytest.mark.parametrize(
    ("harm", "in_reading", "pays"), [(0.9, 0, False), (3, 1.4, False), (3, 1, True), (1.2, 0, True)]
)
def test_lora_is_added_only_where_the_probe_fails_and_reading_has_room(harm, in_reading, pays):
    assert lora_pays(harm, in_reading) == pays


def test_lora_brings_larger_sizes_within_reach():
    sizes = sizes_up_to(0.75)
    alone, adapted = (within_reach(sizes, probe_of(sizes), 6, adds_lora=on) for on in (False, True))
    assert len(alone) < len(adapted) < len(sizes)


def test_a_range_is_probed_where_its_first_tokens_save_so_much_that_small_sizes_are_few():
    sizes = [size for at, size in enumerate(sizes_up_to(0.57)) if at > 20 or at % 4 == 0]
    assert 0.15 < probe_of(sizes).saving < 0.19


@pytest.mark.parametrize("harm", [2, 4, 6])
def test_training_surrounds_what_would_pass_at_half_of_the_probes_harm(harm):
    sizes = sizes_up_to(0.75)
    probe = probe_of(sizes)
    savings = [size.saving for size in trained(within_reach(sizes, probe, harm, adds_lora=False))]
    assert min(savings) <= 2 * probe.saving / harm <= max(savings)


@pytest.mark.parametrize("harm", [-1, 0, 1])
def test_a_probe_that_passes_leaves_every_size(harm):
    sizes = sizes_up_to(0.75)
    assert within_reach(sizes, probe_of(sizes), harm, adds_lora=False) == sizes


def test_the_smallest_size_is_trained_however_badly_the_probe_does():
    sizes = sizes_up_to(0.75)
    assert trained(within_reach(sizes, probe_of(sizes), 1e6, adds_lora=False))[0] == sizes[0]
