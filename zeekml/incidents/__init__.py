"""From findings to incidents, and from those to notices."""
