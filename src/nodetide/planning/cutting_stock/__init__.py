"""The cheapest machines for pods of some shapes, as a cutting-stock problem over plain arrays."""
