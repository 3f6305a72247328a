"""Second answers that no client sees, and the judge that `turnout calibrate` shares."""
