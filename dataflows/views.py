"""The results of the SQL views in the file that VIEWS names."""

from bytewax.dataflow import Dataflow

from recsys.errors import SettingsError
from recsys.stream.process import exit_on_error, settings_or_exit
from recsys.stream.views import add_views

flow = Dataflow("recsys_views")
with exit_on_error():
    if not add_views(flow, settings_or_exit()):
        raise SettingsError("there is no view over a log; set VIEWS to a .sql file that has one")
