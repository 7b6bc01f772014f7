from support.services import db, postgres, shared_postgres

__all__ = ["db", "postgres", "shared_postgres"]
