"""A replay buffer for synthetic examples, which cost more to create than to train on."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import override

import numpy as np
import torch
from numpy.random import Generator, default_rng
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from eyebase.device import choose_device

type GroupFactory = Callable[[Generator], np.ndarray]
_CAPACITY_GROUPS_PER_BATCH_ITEM = 20  # large enough that a batch rarely has two examples of one group


@dataclass
class GroupDataset(Dataset[Tensor]):
    create_group: GroupFactory

    @override
    def __getitem__(self, index: int) -> Tensor:
        return torch.from_numpy(self.create_group(default_rng(index))).half()


class ReplayBuffer:
    """The most recent examples, on the training device. A batch depends only on its step, so a run can resume."""

    def __init__(
        self, create_group: GroupFactory, group_size: int, batch_size: int, reuse: float, worker_count: int
    ) -> None:
        """`create_group` returns `group_size` x C x H x W, with the inputs and the targets stacked as channels.

        `reuse` is the mean number of batches that an example is part of.
        """
        self._dataset = GroupDataset(create_group)
        self._groups_per_step = batch_size / reuse / group_size
        self._batch_size = batch_size
        self._capacity_groups = _CAPACITY_GROUPS_PER_BATCH_ITEM * batch_size
        self._worker_count = worker_count
        self._stream: Iterator[Tensor] = iter(())
        self._next_index = -1
        self._groups = torch.empty(0)

    def sample_batch(self, step: int, width_px: int) -> Tensor:
        """Return float32 examples cropped to `width_px`, every second one mirrored. `step` must not decrease."""
        batch_size = self._batch_size
        end_index = batch_size + math.ceil(step * self._groups_per_step)
        start_index = max(end_index - self._capacity_groups, 0)
        self._load_groups(start_index, end_index)
        rng = default_rng([1, step])
        slots = rng.integers(start_index, end_index, size=batch_size) % self._capacity_groups
        members = rng.integers(self._groups.shape[1], size=batch_size)
        left = rng.integers(self._groups.shape[-1] - width_px + 1)
        batch = self._groups[..., left : left + width_px][torch.from_numpy(slots), torch.from_numpy(members)]
        batch[::2] = batch[::2].flip(3)
        return batch.float().contiguous(memory_format=torch.channels_last)

    def _load_groups(self, start_index: int, end_index: int) -> None:
        if self._next_index < start_index:
            self._next_index = start_index
            indices = range(start_index, 2**31)
            loader = DataLoader(self._dataset, None, sampler=indices, num_workers=self._worker_count)
            self._stream = iter(loader)
        for index in range(self._next_index, end_index):
            group = next(self._stream)
            if not self._groups.numel():
                self._groups = group.new_empty((self._capacity_groups, *group.shape), device=choose_device())
            self._groups[index % self._capacity_groups] = group
        self._next_index = max(self._next_index, end_index)
