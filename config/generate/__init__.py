"""The source of the dashboard, the alert rules and the reference tables. `make generate` writes them."""
