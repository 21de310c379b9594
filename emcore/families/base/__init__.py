"""What a family must provide, and the pieces that several families share."""
