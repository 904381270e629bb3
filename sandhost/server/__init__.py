"""`sandhost serve`: many tenants, on one machine or several."""
