"""Normal components whose covariance is Λ·Λᵀ + Ψ: a few factors each, and one diagonal Ψ for all."""
