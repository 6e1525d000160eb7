"""The closure and elimination subspaces: fitting, saving and reading them."""
