"""The results of the SQL views in the file that VIEWS names."""

from recsys import stream
from recsys.errors import SettingsError
from recsys.stream.process import exit_on_error
from recsys.stream.views import add_views

wiring = stream.Wiring("views")
flow = wiring.flow
with exit_on_error():
    if not add_views(wiring):
        raise SettingsError("there is no view over a log; set VIEWS to a .sql file that has one")
