"""Each runtime's options, under that runtime's own names."""
