"""Plain data that the other packages pass around."""
