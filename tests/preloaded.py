"""What `forks` imports once, so that no forked process has to. Most of it the product imports only when it is used."""

from importlib import import_module
from pkgutil import iter_modules

from vicino import cli
from vicino.api import routes

for _name in [
    *("vicino.server.run", "vicino.api.app", "vicino.indexes.hnsw.build", "vicino.store.backup"),
    *("uvloop", "psycopg", "sqlalchemy.dialects.postgresql", "sqlalchemy.dialects.sqlite", "alembic.command"),
    *("sklearn.datasets", "sklearn.model_selection", "sklearn.neighbors", "rich.console", "rich.table"),
    *(module.name for each in (cli, routes) for module in iter_modules(each.__path__, f"{each.__name__}.")),
]:
    import_module(_name)
