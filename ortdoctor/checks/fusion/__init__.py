"""Work that another spelling of the graph would do faster."""
