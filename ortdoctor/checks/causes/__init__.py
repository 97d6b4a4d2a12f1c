"""Why a load or a run failed, as experiments found it."""
