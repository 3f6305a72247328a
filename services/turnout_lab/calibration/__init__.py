"""The parts of `turnout calibrate`."""
