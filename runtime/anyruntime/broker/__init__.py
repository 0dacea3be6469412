"""The pipeline that every call goes through. It knows nothing of who makes the calls."""
