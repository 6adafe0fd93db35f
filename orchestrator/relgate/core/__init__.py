"""Pure logic: no file, network or clock is touched here."""
