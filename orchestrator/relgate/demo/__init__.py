"""The sample release that `relgate demo` builds and gates."""
