"""`rllib report`: one page of curves, heatmaps and final figures for several runs."""
