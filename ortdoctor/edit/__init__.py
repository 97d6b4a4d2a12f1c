"""The graph editor, opset conversion and saving."""
