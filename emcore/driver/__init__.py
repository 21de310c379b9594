"""The one EM loop, with its stopping and acceleration. It knows nothing of mixtures or chains."""
