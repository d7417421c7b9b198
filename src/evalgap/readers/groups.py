"""Groups that form by joining pairs."""

from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class Groups(Generic[T]):
    def __init__(self) -> None:
        self._parents: dict[T, T] = {}

    def __contains__(self, member: T) -> bool:
        return member in self._parents

    def join(self, older: T, newer: T) -> None:
        leader = self.leader(older)
        self._parents[self.leader(newer)] = self._parents[leader] = leader

    def leader(self, member: T) -> T:
        """One member that stands for the whole group."""
        while (parent := self._parents.get(member, member)) != member:
            self._parents[member] = self._parents[parent]
            member = parent
        return member
