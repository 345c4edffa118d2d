"""A shop's products, and what its shoppers click and buy."""

from collections.abc import Iterator, Sequence
from functools import partial
from random import Random

from recsys.demo.generate.news import DAY
from recsys.events.actions import EXPOSURE
from recsys.events.items import Item
from recsys.events.records import Event

#: Each department's goods. Neighbours in a pair are bought together.
DEPARTMENTS = {
    "camping": "tent, groundsheet, stove, kettle, lantern, battery pack, sleeping bag, pillow",
    "kitchen": "teapot, mug, frying pan, spatula, chef's knife, chopping board, apron, oven glove",
    "winter": "wool hat, scarf, parka, gloves, boots, socks, jumper, cardigan",
    "cycling": "helmet, bike light, saddle, saddle bag, pump, inner tube, bottle, bottle cage",
    "garden": "trowel, plant pot, hose, sprinkler, deck chair, parasol, bird feeder, bird bath",
    "desk": "notebook, fountain pen, desk lamp, bulb, keyboard, mouse, backpack, laptop sleeve",
}
COLOURS = {"red": "#c8553d", "green": "#4f8a5b", "blue": "#3f6fb5", "yellow": "#b98a12"}
_SHOPPERS = 2000


class Shoppers:
    """Each has a favourite department. Some products are out of stock."""

    def __init__(self, published: float, storefront: str = "") -> None:
        self._random = random = Random(0)
        self.products: dict[str, Item] = {}
        self._companions: dict[str, str] = {}
        for department, goods in DEPARTMENTS.items():
            for place, kind in enumerate(goods.split(", ")):
                price = random.randrange(5, 90)
                for colour in COLOURS:
                    id = str(100 + len(self.products))
                    self._companions[id] = str(int(id) + len(COLOURS) * (-1) ** place)
                    self.products[id] = Item(
                        id=id,
                        time=published,
                        title=f"{colour.title()} {kind}",
                        channels=(department,),
                        tags=(department, kind),
                        properties={
                            "price": price + random.choice([0, 0.5, 2]),
                            "in_stock": random.random() > 0.05,
                            "kind": kind,
                            "colour": colour,
                            "url": f"{storefront}/?item={id}",
                            "image": f"{storefront}/images/{id}",
                        },
                    )

    def price(self, id: str) -> float:
        return float(str((self.products[id].properties or {})["price"]))

    def next_shopper(self) -> str:
        return f"shopper-{self._random.randrange(_SHOPPERS)}"

    def react(self, user: str, shown: Sequence[str], time: float, **listed: str) -> list[Event]:
        """A shopper's clicks on a list, and maybe an order. `listed` are the clicks' fields."""
        random, events = self._random, []
        favourite = list(DEPARTMENTS)[int(user.rpartition("-")[2]) % len(DEPARTMENTS)]
        for id in filter(self.products.__contains__, shown):
            [channel] = self.products[id].listed_in
            if random.random() < (0.25 if channel == favourite else 0.02):
                event = partial(Event, user=user, time=time, channel=channel)
                events.append(event(item=id, **listed))  # type: ignore[arg-type]
                if random.random() < 0.3:
                    order = partial(event, action="purchase", order_id=random.randbytes(6).hex())
                    basket = [id, self._companions[id]][: 1 + (random.random() < 0.6)]
                    events += [order(item=each, value=self.price(each)) for each in basket]
        return events

    def past(self, now: float, days: int, placements: Sequence[str]) -> Iterator[Event]:
        """Visits to pages whose lists were chosen at random."""
        ids, count = list(self.products), 500 * days
        for number in range(count):
            user, time = self.next_shopper(), now - days * DAY * (1 - number / count)
            shown, placement = self._random.sample(ids, 8), self._random.choice(placements)
            request = f"past-{number}"
            for id in shown:
                yield Event(user, id, time, EXPOSURE, request_id=request, placement=placement)
            yield from self.react(user, shown, time + 5, request_id=request)
