"""What admission cannot do. It is mounted into a stock Python image: standard library only."""
