"""The error that is the user's to mend."""


class OrtDoctorError(Exception):
    """Bad usage or unreadable input. The message is one line: the cause, then the next step."""
