"""A fixed number of places, for which groups of requests take turns."""

import asyncio
from collections.abc import Hashable
from typing import NamedTuple


class Place(NamedTuple):
    """A request's claim on a lane. `size` is 1, or all its places for a request that must run alone."""

    group: Hashable
    size: int
    granted: asyncio.Future[None]


class Lane:
    def __init__(self, size: int, for_one_group: int) -> None:
        self.size = size
        self._for_one_group = for_one_group
        self._held: list[Place] = []
        self._waiting: dict[Hashable, list[Place]] = {}  # the group whose turn it is comes first

    @property
    def has_queue(self) -> bool:
        return bool(self._waiting)

    def join(self, group: Hashable, size: int = 1) -> Place:
        """Ask for a place. Whether or not it is granted, `leave` must follow."""
        place = Place(group, size, asyncio.get_running_loop().create_future())
        self._waiting.setdefault(group, []).append(place)
        self._admit()
        return place

    def leave(self, place: Place) -> None:
        if place in self._held:
            self._held.remove(place)
        else:
            self._dequeue(place)
        self._admit()

    def _dequeue(self, place: Place) -> None:
        self._waiting[place.group].remove(place)
        if not self._waiting[place.group]:
            del self._waiting[place.group]

    def _admit(self) -> None:
        while place := self._next_in_turn():
            if place.size + sum(held.size for held in self._held) > self.size:
                return
            self._waiting[place.group] = self._waiting.pop(place.group)  # to the back
            self._dequeue(place)
            self._held.append(place)
            if not place.granted.cancelled():
                place.granted.set_result(None)

    def _next_in_turn(self) -> Place | None:
        for group, places in self._waiting.items():
            if sum(held.group == group for held in self._held) < self._for_one_group:
                return places[0]
        return None
