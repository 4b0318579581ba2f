"""One folder for each program that the platform works with. `registry` lists them."""
