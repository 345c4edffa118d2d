"""Random items and filters, and DuckDB as their oracle."""

import duckdb
import pyarrow as pa

from recsys.events.items import Item

TEXTS = ["", "a", "A", "é", "\uffff", "😀", "5", "NULL", "it's", "' OR 1=1 --", "$x", "a\\", "a\nb"]
NUMBERS = [-2.5, 0, 0.1, 1, 5, 19.99]
_LIST = pa.list_(pa.string())
_TYPES = {"price": pa.float64(), "stock": pa.float64(), "sale": pa.bool_(), "countries": _LIST}
_TYPES |= {"brand": pa.string(), "odd name": pa.string()}


def random_edit(draw, now, whole=False, **fields):
    """A whole item, or a change to some of its properties. A quarter of the values are null."""

    def texts():
        return tuple(draw.sample(TEXTS[1:6], draw.randrange(3)))

    values = {
        "price": draw.choice(NUMBERS),
        "stock": draw.choice(NUMBERS),
        "sale": draw.random() < 0.5,
        "countries": texts(),
        "brand": draw.choice(TEXTS),
        "odd name": draw.choice(TEXTS),
    }
    names = list(values) if whole else draw.sample(list(values), 2)
    properties = {name: values[name] if draw.random() < 0.75 else None for name in names}
    if whole:
        published = draw.choice([None, now - 3600 - 86400 * draw.randrange(5)])
        fields |= {"title": draw.choice([None, *TEXTS]), "tags": texts(), "published": published}
    return Item(f"i{draw.randrange(100)}", now, properties=properties, **fields)


def random_number(draw, depth):
    if not depth or draw.random() < 0.5:
        return draw.choice(["price", "stock", "PRICE"])
    a, b, constant = random_number(draw, depth - 1), random_number(draw, 0), draw.choice(NUMBERS)
    return draw.choice(
        [
            f"({a} {draw.choice('+-*')} {b})",
            f"{a} * {constant}",
            f"({a} {draw.choice('/%')} 2)",
            f"-({a})",
            f"coalesce({a}, {constant})",
            f"CASE WHEN sale THEN {a} WHEN {b} > 1 THEN 1.5 END",
            f"CASE brand WHEN 'a' THEN {constant} ELSE {a} END",
        ]
    )


def random_filter(draw):
    """The text, and the values of its variables."""
    var = {}

    def value(text, literal):
        if draw.random() < 0.6:
            return "NULL" if draw.random() < 0.1 else literal
        var[name := f"v{len(var)}"] = text
        return f"${name}"

    def number():
        return value(text := str(draw.choice(NUMBERS)), text)

    def text():
        return value(text := draw.choice(TEXTS), "'" + text.replace("'", "''") + "'")

    def column():
        return draw.choice(["brand", '"odd name"', "title", "id", "coalesce(brand, 'a')"])

    def condition(depth):
        if depth and draw.random() < 0.7:
            form = draw.choice(["{} AND {}", "{} OR {}", "NOT ({} AND {})", "NOT ({} OR {})"])
            form = form if draw.random() < 0.85 else f"({{}}) {draw.choice(operators)} ({{}})"
            return form.format(condition(depth - 1), condition(depth - 1))
        compared, no = draw.choice(operators), draw.choice(["", "NOT "])
        return draw.choice(
            [
                lambda: f"{random_number(draw, 1)} {compared} {number()}",
                lambda: f"price / stock {compared} {draw.choice(NUMBERS)}",
                lambda: f"{column()} {compared} {text()}",
                lambda: f"{text()} {compared} {column()}",
                lambda: f"{column()} {compared} {column()}",
                lambda: f"{no}{draw.choice(['sale', 'stock'])}",
                lambda: f"sale IS {no}{draw.choice(['TRUE', 'FALSE'])}",
                lambda: f"sale {compared} {value(draw.choice(['true', 'F', '1']), 'true')}",
                lambda: f"{draw.choice([*list(_TYPES)[:5], 'title', 'published'])} IS {no}NULL",
                lambda: f"price {no}BETWEEN {number()} AND {number()}",
                lambda: f"price {no}IN ({number()}, {number()}, stock)",
                lambda: f"{column()} {no}IN ({text()}, {text()}, 'i7')",
                lambda: f"{text()} {no}IN {draw.choice(['countries', 'tags'])}",
                lambda: f"{column()} {no}IN countries",
                lambda: f"tags {compared} countries",
                lambda: f"published {compared} now() - INTERVAL {draw.randrange(4)} DAY",
                lambda: f"published + INTERVAL '36 hours' {compared} now()",
                lambda: f"published {compared} {value('2023-11-12 10:00', 'DATE ' + repr(day))}",
            ]
        )()

    day = "2023-11-13"
    operators = ["=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM", "IS NOT DISTINCT FROM"]
    return condition(draw.randrange(3)), var


class Oracle:
    def __init__(self, items, now):
        items = list(items)
        columns = {
            name: pa.array([(item.properties or {}).get(name) for item in items], type)
            for name, type in _TYPES.items()
        }
        micros = [item.published and round(item.published * 1e6) for item in items]
        columns |= {
            "id": [item.id for item in items],
            "title": pa.array([item.title or None for item in items], pa.string()),
            "tags": pa.array([item.tags or () for item in items], _LIST),
            "published": pa.array(micros, pa.timestamp("us", "UTC")),
        }
        self._now, self._database = now, duckdb.connect(config={"threads": 1})
        self._database.execute("SET TimeZone = 'UTC'")
        self._database.from_arrow(pa.table(columns)).to_table("items")

    def select(self, filter, var=None):
        filter = filter.replace("now()", f"to_timestamp({self._now})")
        found = self._database.execute(f"SELECT id FROM items WHERE {filter}", var or None)
        return {id for (id,) in found.fetchall()}

    def values(self, expression):
        """In the order of the items, with NaN for null."""
        query = f"SELECT coalesce(({expression})::DOUBLE, 'nan') FROM items"
        return [value for (value,) in self._database.execute(query).fetchall()]
