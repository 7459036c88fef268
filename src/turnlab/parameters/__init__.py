"""What a notebook's parameters are, and how typed text and YAML become their values."""
