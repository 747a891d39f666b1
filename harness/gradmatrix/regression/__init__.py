"""From a red cell to its cause: baselines, history, bisection and bounds."""
