"""The components' colours, which the plots and the dashboard share."""

PALETTE = (
    *("#2f6fde", "#e8830c", "#1a9e77", "#d6336c", "#7950d6"),
    *("#17a2b8", "#a0692d", "#82a31a", "#e377c2", "#5c677d"),
    *("#e6c700", "#12296e", "#8c1515", "#7fd88f", "#8ec5ff"),
    *("#0b4f2c", "#ffab91", "#c000e0", "#4a2c12", "#c7aef5"),
    *("#ff2b1c", "#2ee6d6", "#5c5c00", "#5e0f5c", "#c9b88a"),
    *("#21d100", "#006373", "#b07a8c", "#1f00ff", "#111111"),
)
