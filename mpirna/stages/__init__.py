"""The stages. They know one another only by what they hand over, which is in `products`."""
