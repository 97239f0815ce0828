"""PostgreSQL as a `Database`. Only `connection` imports the driver, which is an optional extra."""
