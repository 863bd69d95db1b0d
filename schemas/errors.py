"""Bad input, and the three kinds of failure in the pipeline. Each type says what its catcher must do."""


class BadInput(ValueError):
    """A name, option or file that the user gave cannot be used. Show the message: exit status 2, or HTTP 400."""


class Outage(Exception):
    """A service did not answer or refused for now. Keep the position, wait, and try the same work again."""


class BadMessage(Exception):
    """This message can never be used as it is. Keep it as a dead letter and go on with its neighbours."""


class Halt(Exception):
    """Going on could lose data, and waiting will not help. Stop without moving the position, and tell the operator."""
