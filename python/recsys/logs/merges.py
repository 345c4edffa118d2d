"""Which ids belong to one person, by the merges of the control log."""

from collections.abc import Callable, Mapping


class Merges:
    """Chains are flattened: after A into B and B into C, both A and B are guests of C."""

    def __init__(self, digest: Callable[[str], str]) -> None:
        self._digest = digest
        #: Each guest's user.
        self.users: dict[str, str] = {}
        #: The guests, in the order of their merges. Some may have been erased since.
        self.order: list[str] = []
        #: By the digest of the user's id, which is all that a tombstone has.
        self._guests: dict[str, list[str]] = {}

    def user(self, id: str) -> str:
        """The id under which this one's history is kept."""
        return self.users.get(id, id)

    def ids(self, id: str) -> list[str]:
        """All the ids of the person who has this one: the user's, then the guests'."""
        user = self.user(id)
        return [user, *self._guests.get(self._digest(user), ())]

    def add(self, guest: str, user: str) -> bool:
        """Refuses if the guest has a user already, or if the two are one person."""
        user = self.user(user)
        if guest in self.users or guest == user:
            return False
        moved = [guest, *self._guests.pop(self._digest(guest), ())]
        self._guests.setdefault(self._digest(user), []).extend(moved)
        self.users.update(dict.fromkeys(moved, user))
        self.order.append(guest)
        return True

    def dissolve(self, digest: str, tokens: Mapping[str, str]) -> list[str]:
        """End the merges into the user with this digest, and give their guests.

        The `tokens` that replace the ids, by digest, stay merged: they are still one person.
        """
        guests = self._guests.pop(digest, [])
        for guest in guests:
            del self.users[guest]
            self.users[tokens.get(self._digest(guest), guest)] = tokens[digest]
        return guests
