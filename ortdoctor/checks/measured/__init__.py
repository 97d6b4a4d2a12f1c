"""Rules on what the experiments found."""
