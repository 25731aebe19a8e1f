"""pgbench, against a scratch PostgreSQL or the user's own."""
