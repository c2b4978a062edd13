"""Shows pictures on the screen, for `test --show`."""

import numpy as np

from ..utils.errors import InputError


class Window:
    """Each picture stays for `seconds`, or until a key is pressed if that is 0."""

    def __init__(self, seconds: float) -> None:
        from matplotlib import pyplot

        self.seconds, self.figure = seconds, pyplot.figure("mmseg-mamba")
        if self.figure.canvas.required_interactive_framework is None:
            pyplot.close(self.figure)
            raise InputError("--show needs a screen, and Tk or Qt. --show-dir writes the pictures.")
        self.axes = self.figure.add_subplot()
        self.figure.show()

    def close(self) -> None:
        from matplotlib import pyplot

        pyplot.close(self.figure)

    def show(self, name: str, picture: np.ndarray) -> None:
        from matplotlib import pyplot

        if not pyplot.fignum_exists("mmseg-mamba"):  # it was closed, and the test goes on
            return
        self.axes.clear()
        self.axes.imshow(picture)
        self.axes.set_axis_off()
        self.axes.set_title(name, parse_math=False)
        self.figure.canvas.draw_idle()
        self.figure.waitforbuttonpress(self.seconds or -1)
