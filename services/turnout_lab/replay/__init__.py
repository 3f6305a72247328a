"""`turnout replay`: recorded outcomes through the real policy and pipeline."""
