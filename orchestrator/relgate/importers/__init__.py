"""Plans made from the test definitions that other projects already have."""
