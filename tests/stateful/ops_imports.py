"""Wrong imports, which are undone at once or after other operations, and killed undos."""

import time

from hypothesis import strategies as st

import recsys
from tests.stateful.frame import operation
from tests.stateful.ops_events import EVENTS, HOUR, import_rows


@operation(2, events=EVENTS)
def import_wrongly(world, events):
    start = int(time.time()) - 24 * HOUR
    mark = world.serial()
    rows = [
        {"user": world.model.user(user), "item": item, "action": action}
        | {"time": start - world.serial(), "import": mark}
        for user, item, action in events
    ]
    import_rows(world, rows)
    world.model.more.setdefault("wrong imports", []).append((recsys.imports()[-1].id, mark))


@operation(2, events=EVENTS, killed_after=st.none() | st.floats(0, 1))
def undo_import(world, events, killed_after):
    if not world.model.more.get("wrong imports"):
        import_wrongly(world, events)
    world.finish("full Redis")
    world.finish()
    id, mark = world.model.more["wrong imports"].pop(0)
    if killed_after is not None:
        undoing = world.site.start("import", "undo", id)
        undoing.wait_until(lambda: any(each.state == "undoing" for each in recsys.imports()))
        time.sleep(killed_after)
        undoing.stop()
    if any(each.id == id for each in recsys.imports()):
        world.site.recsys("import", "undo", id)
    world.model.events[:] = [each for each in world.model.events if each.get("import") != mark]


@operation(1)
def import_items_and_undo(world):
    """The stray item goes, and every edit and takedown that the API made stays."""
    world.finish("full Redis")
    world.finish()
    stray = f"stray-{world.serial()}"
    rows = [f"{item},Wrong" for item in (stray, "item-1", "item-2")]
    path = world.site.append(f"{stray}.csv", ["id,title", *rows])
    report = world.site.json("import", "items", path)
    assert world.read(f"/v1/items/{stray}")["title"] == "Wrong"
    world.site.recsys("import", "undo", report["id"])
    world.parts.wait_until(lambda: world.send("GET", f"/v1/items/{stray}").status_code == 404)
