"""Time that goes elsewhere than into the model's arithmetic."""
