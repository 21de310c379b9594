"""The ways to improve a weighted least-squares problem: all that sets em, gd-em and do-em apart."""
