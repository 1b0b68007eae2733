"""The ring buffer gives back whole positions of the latest batches, and no others."""

import torch

from tokmend.model.losses.kept_states import KeptStates, Positions


def numbered(start, stop):
    at = torch.arange(start, stop)
    states, flags = at[:, None].expand(-1, 3).bfloat16(), (at % n == 0 for n in (2, 3, 4))
    return Positions(states, at.float(), at / 2, at, -at.float(), *flags)


def test_a_batch_is_drawn_from_until_a_later_one_takes_any_of_its_room():
    torch.manual_seed(0)
    kept = KeptStates(10)
    for start, stop, first in [(0, 4, 0), (4, 10, 0), (10, 11, 4), (11, 18, 10), (18, 28, 18)]:
        kept.add(numbered(start, stop))
        drawn = kept.sample(40, 20)
        assert set(drawn.slots.tolist()) == set(range(first, stop))
        for found, whole in zip(drawn, numbered(0, stop), strict=True):
            assert found.dtype == whole.dtype
            assert torch.equal(found, whole[drawn.slots])


def test_a_batch_larger_than_the_buffer_fills_it():
    torch.manual_seed(0)
    kept = KeptStates(10)
    kept.add(numbered(0, 3))
    kept.add(numbered(3, 30))
    assert set(kept.sample(40, 20).slots.tolist()) == set(range(3, 13))
