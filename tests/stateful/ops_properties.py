"""Item properties, and the filters and fields that read them."""

from hypothesis import strategies as st

from tests.stateful.frame import operation, settled

#: Items of their own, since the other operations' PUT would clear their properties.
PRODUCTS = st.sampled_from([f"product-{number}" for number in range(4)])
PRICES = st.sampled_from([0, 4.99, 5, 12.5])


def products(world):
    return world.model.more.setdefault("properties", {})


def cheap(world, among):
    query = {"filter": "price < $max", "var.max": 5, "fields": "price,colour"}
    path = "/v1/users/newcomer/recommendations"
    reply = world.send("GET", path, params=query | {"among": ",".join(among), "explain": True})
    assert reply.status_code == 200, reply.text
    return {item["id"]: item["properties"] for item in reply.json()["items"]}


def expected(world, among):
    chosen = {id: products(world)[id] for id in among}
    return {id: {"colour": None} | each for id, each in chosen.items() if each["price"] < 5}


@operation(20, item=PRODUCTS, price=PRICES, colour=st.sampled_from([{}, {"colour": None}]))
def change_price(world, item, price, colour):
    change = {"price": price, **colour}
    world.send("PATCH", f"/v1/items/{item}", json={"properties": change}).raise_for_status()
    both = products(world).get(item, {}) | change
    products(world)[item] = {name: value for name, value in both.items() if value is not None}
    if not world.unfinished:
        assert cheap(world, [item]) == expected(world, [item])


@operation(10, prices=st.dictionaries(PRODUCTS, PRICES, min_size=1), coloured=st.booleans())
def replace_products(world, prices, coloured):
    colour = {"colour": f"colour {world.serial()}"} if coloured else {}
    stated = {id: {"price": price, **colour} for id, price in prices.items()}
    items = [{"id": id, "properties": properties} for id, properties in stated.items()]
    world.send("POST", "/v1/items", json=items).raise_for_status()
    products(world).update(stated)


@settled
def filters_see_the_model_s_properties(world):
    if known := products(world):
        assert cheap(world, known) == expected(world, known)
    for id, properties in known.items():
        assert world.read(f"/v1/items/{id}")["properties"] == properties
