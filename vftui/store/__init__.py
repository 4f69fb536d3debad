"""The run's SQLite database: schema, writer and queries."""
