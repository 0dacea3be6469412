"""The parts of a screen. Each handles the keys of one subject."""


class ScreenPart:
    """Handles each key for which it has an `action_` method. It knows nothing of its screen."""

    def offers(self, key_id: str) -> bool:
        """Whether one of its own keys makes sense now."""
        return True

    def swallows(self, key_id: str) -> bool:
        """Whether the key that was just pressed is to do nothing, whoever's it is."""
        return False

    def pasted(self, text: str) -> None:
        """Text was pasted while no field had the focus."""

    def step_back(self) -> bool:
        """Close what this part has open, and say whether there was anything."""
        return False

    def poll(self) -> None:
        """Called on a timer, while its screen is in sight."""

    def uncovered(self) -> None:
        """Its screen has come into sight."""
