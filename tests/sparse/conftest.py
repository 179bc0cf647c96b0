from tests.postgres import database_url, postgres, shared_cluster

__all__ = ["database_url", "postgres", "shared_cluster"]
