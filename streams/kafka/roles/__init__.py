"""The roles that grade. `api/roles.py` lists them beside those of other features."""
