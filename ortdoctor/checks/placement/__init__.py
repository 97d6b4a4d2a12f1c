"""Rules about where a GPU provider runs the nodes, and what that costs."""
