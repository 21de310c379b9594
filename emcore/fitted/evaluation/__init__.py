"""How well a fitted model predicts any data: one step ahead, and running free."""
