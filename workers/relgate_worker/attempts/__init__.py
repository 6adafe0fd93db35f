"""Running one attempt on this host, from its assignment to its report."""
