"""The database: tables, migrations and queries. It is the only truth."""
