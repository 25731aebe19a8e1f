"""Alembic runs this inside the transaction that bench.store.upgrade has opened."""

from alembic import context

from bench.store.schema import VERSION_TABLE

context.configure(
    connection=context.config.attributes["connection"], version_table=VERSION_TABLE, transactional_ddl=True
)
context.run_migrations()
